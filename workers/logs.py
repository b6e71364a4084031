"""Keeps secrets out of a worker's log, whoever writes to it."""

import logging
import os
from typing import Any

from celery import signals

from executor.application.secrets import Secrets


class _Redacting(logging.Formatter):
    def __init__(self, inner: logging.Formatter | None) -> None:
        super().__init__()
        self._inner, self._secrets = inner or logging.Formatter(), Secrets(os.environ)

    def format(self, record: logging.LogRecord) -> str:
        return self._secrets.redact(self._inner.format(record))


def _redact(logger: logging.Logger, **_: Any) -> None:
    for handler in logger.handlers:
        handler.setFormatter(_Redacting(handler.formatter))
    # It logs whole URLs, which may hold what a sensitive step gave.
    logging.getLogger("urllib3").setLevel(logging.ERROR)


signals.after_setup_logger.connect(_redact)
signals.after_setup_task_logger.connect(_redact)
