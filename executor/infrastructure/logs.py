"""Log lines that name the stage at work, and hold no secret, whoever writes them."""

import json
import logging
import os
from datetime import UTC, datetime
from functools import partial

from executor.application.log_secrets import hidden
from executor.application.secrets import Secrets
from executor.application.tracing import at_work
from executor.settings import LogFormat


class Formatter(logging.Formatter):
    def __init__(self, format: LogFormat, inner: logging.Formatter | None = None) -> None:
        super().__init__()
        self._format, self._inner, self._secrets = format, inner or logging.Formatter(), Secrets(os.environ)

    def format(self, record: logging.LogRecord) -> str:
        fields, redact = at_work.get() or {}, partial(self._secrets.redact, more=hidden())
        if self._format is LogFormat.TEXT:
            named = (f" {name}={json.dumps(it, ensure_ascii=False)}" for name, it in fields.items())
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
