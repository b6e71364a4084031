"""Formats the log lines of every logger: it adds the current stage, and redacts secrets."""

import json
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from executor.settings import LogFormat
from executor.telemetry.log_context import current_stage
from executor.telemetry.log_secrets import hidden


class Formatter(logging.Formatter):
    def __init__(
        self, format: LogFormat, redact: Callable[..., str], inner: logging.Formatter | None = None
    ) -> None:
        super().__init__()
        self._format, self._inner, self._redact = format, inner or logging.Formatter(), redact

    def format(self, record: logging.LogRecord) -> str:
        fields, redact = current_stage.get() or {}, partial(self._redact, more=hidden())
        if self._format is LogFormat.TEXT:
            named = (f" {name}={json.dumps(value, ensure_ascii=False)}" for name, value in fields.items())
            first, newline, rest = redact(self._inner.format(record)).partition("\n")
            return first + redact("".join(named)) + newline + rest
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": redact(record.getMessage()),
            **{name: redact(value) for name, value in fields.items()},
        }
        if record.exc_info:
            entry["exception"] = redact(self.formatException(record.exc_info))
        return json.dumps(entry)


def leave_standard_streams() -> None:
    """Gives the worker's log its own descriptors, so that it stays where it is if 1 and 2 are redirected."""
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    for handler in {handler for logger in loggers for handler in getattr(logger, "handlers", ())}:
        # Any other handler is a user's, and does not redact.
        if isinstance(handler, logging.StreamHandler) and isinstance(handler.formatter, Formatter):
            with suppress(AttributeError, OSError):  # The stream has no descriptor.
                if (descriptor := handler.stream.fileno()) in (1, 2):
                    handler.stream = os.fdopen(os.dup(descriptor), "w", errors="backslashreplace")
