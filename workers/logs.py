"""Sets up a worker's log and its traces."""

import logging
import os
from typing import Any

from celery import signals

from executor.telemetry.logs import Formatter
from executor.templates.secrets import Secrets
from workers.system import system


def _set_formatter(logger: logging.Logger, **_: Any) -> None:
    for handler in logger.handlers:
        handler.setFormatter(
            Formatter(system.settings.log_format, Secrets(os.environ).redact, handler.formatter)
        )
    # urllib3 logs whole URLs, which may contain a sensitive step's output.
    logging.getLogger("urllib3").setLevel(logging.ERROR)


def _start_tracing(**_: Any) -> None:
    system.tracer.take_over()


def _flush_traces(**_: Any) -> None:
    system.tracer.flush()


signals.after_setup_logger.connect(_set_formatter)
signals.after_setup_task_logger.connect(_set_formatter)
signals.worker_init.connect(_start_tracing)
signals.worker_process_shutdown.connect(_flush_traces)
