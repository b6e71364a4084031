"""Reads results from a user's result backend.

Celery's own `AsyncResult` subscribes to each result, and builds whatever exception a result names. So this
fetches what is stored, and decodes it as data.
"""

import io
import pickle
from typing import Any

import celery.backends.redis  # noqa: F401  # Celery would import it at first use, in some thread.
from celery import Celery, states
from celery.app import backends
from celery.backends.base import DisabledBackend, decompress_payload
from pydantic_core import to_jsonable_python

from executor.broker.apps.database import ResultTable
from executor.broker.apps.errors import AppError, cause_of
from executor.broker.calls import TaskOutcome
from executor.broker.results import outcome_of, parse_json
from executor.settings.celery_apps import CeleryAppSettings

_PICKLE_MARK = b"\x80"


class AppResults:
    """Building this opens no connection. Its methods raise the errors of the backend's driver."""

    def __init__(self, app: Celery, settings: CeleryAppSettings) -> None:
        self._settings, self._decoder = settings, DisabledBackend(app)
        url = str(settings.backend)
        self._table = ResultTable(url.removeprefix("db+"), app.conf) if url.startswith("db+") else None
        if not self._table:
            kind, url = backends.by_url(url, app.loader)
            self._redis = kind(app=app, url=url)

    def exists(self) -> bool:
        """Returns False for a database in which no worker has made the table of results yet."""
        return self._table.exists() if self._table else bool(self._redis.client.ping())

    def outcome(self, celery_id: str) -> TaskOutcome | None:
        """Returns how the task ended, or None if it has not."""
        if self._table:
            row = self._table.row(celery_id)
            if not row or row["status"] not in states.READY_STATES:
                return None
            return outcome_of({**row, "result": self._read(row["result"])})
        return outcome_of(self._read(self._redis.get(self._redis.get_key_for_task(celery_id))))

    def _read(self, payload: Any) -> Any:
        try:
            return None if payload is None else self._decode(payload)
        except Exception as error:  # Each serializer has errors of its own.
            cause = cause_of(error, self._settings)
            raise AppError(f"a result cannot be read with this `result_serializer`: {cause}") from None

    def _decode(self, payload: Any) -> Any:
        payload, serializer = decompress_payload(payload), self._decoder.serializer
        if payload[:1] == _PICKLE_MARK and serializer == "json":
            # Before Celery 5.7, a database had its results pickled, whatever the serializer.
            return _plain(_DataUnpickler(io.BytesIO(payload)).load())
        return parse_json(payload) if serializer == "json" else _plain(self._decoder.decode(payload))


class _DataUnpickler(pickle.Unpickler):
    """Builds only data, so that a stored result can run no code."""

    _ALLOWED = frozenset(
        {("decimal", "Decimal"), ("uuid", "UUID")}
        | {("datetime", name) for name in ("date", "datetime", "time", "timedelta", "timezone")}
    )

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in self._ALLOWED:
            raise pickle.UnpicklingError(f"it has a pickled {module}.{name}")
        return super().find_class(module, name)


def _plain(value: object) -> Any:
    def spell(other: object) -> object:
        if isinstance(other, BaseException):
            return {"exc_type": type(other).__name__, "exc_message": list(other.args)}
        return repr(other)

    return to_jsonable_python(value, fallback=spell, bytes_mode="base64")
