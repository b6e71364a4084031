"""Formats the log lines of every logger: it adds the current stage, and redacts secrets."""

import json
import logging
from collections.abc import Callable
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
