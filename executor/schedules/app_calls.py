"""Stores the attempts whose task belongs to a named Celery app.

The script that records an attempt cannot reach that app's broker, and a tick must not wait for it. So the
script stores a call here. A relay (`relay.py`) sends and follows it, and writes a report. A tick only reads
that report.
"""

from dataclasses import dataclass

from executor.broker.calls import AppCall, Sent
from executor.domain.events import Millis
from executor.domain.schedule.attempts import AttemptResult
from executor.ledger.codec import Codec, Stored
from executor.ledger.connection import Connection
from executor.ledger.nonces import nonce


@dataclass(frozen=True)
class Attempt:
    call: AppCall
    began_at: Millis
    deadline: Millis


@dataclass
class Report:
    """What a relay has learnt of an attempt."""

    at: Millis
    # This is stored before the publish, so no attempt is published twice.
    sent: Sent | None = None
    waiting_for: str | None = None
    ended: AttemptResult | None = None


@dataclass
class Filed:
    """A report as it was read. A write is refused if another has come between."""

    app: str
    attempt_id: str
    version: int
    report: Report


ATTEMPT = Codec(Stored[Attempt], nulls=True)
REPORT = Codec(Stored[Report], nulls=True)


class AppCalls:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def now(self) -> Millis:
        return self._connection.now()

    def read(self, app: str, attempt_id: str) -> Filed | None:
        with self._connection.redis() as client:
            key = self._connection.key("schedules", "call", attempt_id)
            version, report = client.hmget(key, "version", "report")
        return Filed(app, attempt_id, int(version), REPORT.decode(report)) if report else None

    def take(self, app: str) -> tuple[Attempt, Filed] | None:
        """Leases the app's attempt that is most due, if any is."""
        if not (taken := self._connection.run("schedules/take_call", app=app)):
            return None
        attempt_id, attempt, version, report = taken
        return ATTEMPT.decode(attempt), Filed(app, attempt_id, int(version), REPORT.decode(report))

    def write(self, filed: Filed, again_in: Millis | None = None) -> bool:
        """Stores the report, or returns False if it is outdated. Without `again_in`, the lease is renewed."""
        written = self._connection.run(
            "schedules/report_call",
            app=filed.app,
            id=filed.attempt_id,
            version=filed.version,
            report=REPORT.encode(filed.report),
            nonce=nonce(8),
            ended=filed.report.ended is not None,
            again_in=again_in,
        )
        filed.version += written
        return bool(written)
