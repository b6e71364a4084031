"""Sends the schedules' tasks to a named Celery app, and follows them.

Each beat and each worker has a relay for each app in its settings, on a thread of its own. So a broker that
is down delays only its own tasks. Any number of relays is safe, because each write of a report is guarded by
its version.
"""

import logging
import time
from collections.abc import Mapping
from functools import cached_property

from executor.broker.apps.app import CeleryApp
from executor.broker.apps.errors import CALL_SECONDS, AppError, Unconfirmed
from executor.broker.apps.queues import Whereabouts
from executor.broker.calls import Recall, Sent
from executor.broker.wording import awaiting_worker
from executor.domain.events import Millis
from executor.domain.schedule.attempts import AttemptResult, poll_delay
from executor.engine.upkeep.service import Service, ServiceThread
from executor.ledger.connection import Connection
from executor.schedules.app_calls import AppCalls, Attempt, Filed
from executor.schedules.task_results import NOT_OVER, UNTAKEN_MILLIS, result_of, why_no_result
from executor.settings.celery_apps import CeleryAppSettings

log = logging.getLogger(__name__)


class Relays:
    """The relays of one process. It closes their connection when they stop."""

    def __init__(self, connection: Connection, apps: Mapping[str, CeleryAppSettings]) -> None:
        self._connection = connection
        self._threads = [ServiceThread(_Relay(AppCalls(connection), *app).service()) for app in apps.items()]

    def start(self) -> None:
        """Starts those that have not been started."""
        for thread in self._threads:
            if thread.ident is None:
                thread.start()

    def stop(self) -> None:
        for thread in self._threads:
            thread.stop()
        # A relay that is cut off in a publish leaves that attempt in doubt.
        deadline = time.monotonic() + CALL_SECONDS
        for thread in filter(ServiceThread.is_alive, self._threads):
            thread.join(max(deadline - time.monotonic(), 0))
        self._connection.close()


class _Relay:
    def __init__(self, calls: AppCalls, name: str, settings: CeleryAppSettings) -> None:
        self._calls, self._name, self._settings = calls, name, settings

    @cached_property
    def _app(self) -> CeleryApp:
        return CeleryApp(self._name, self._settings)

    def service(self) -> Service:
        return Service(f"relay-{self._name}", 0.2, self._advance_one, has_own_connections=True)

    def _advance_one(self) -> float | None:
        if not (taken := self._calls.take(self._name)):
            return None
        attempt, filed = taken
        report = filed.report
        report.at = now = self._calls.now()
        if report.sent:
            report.waiting_for = None
            report.ended = self._follow(attempt, filed, report.sent, now)
        elif not self._send(attempt, filed, now):
            return 0
        until_deadline = attempt.deadline - now
        delay = poll_delay(now - attempt.began_at)
        self._calls.write(filed, min(delay, until_deadline) if until_deadline > 0 else delay)
        return 0

    def _send(self, attempt: Attempt, filed: Filed, now: Millis) -> bool:
        """Returns False if someone else has dealt with the attempt."""
        call, report = attempt.call, filed.report
        try:
            if now >= attempt.deadline:
                raise AppError("no beat or worker got to it in time")
            if call.wait and (why := self._settings.lacks_results):
                raise AppError(f"the app {self._name} {why}", transient=False)
            queue = self._app.queue_for(call.name, call.args, call.kwargs, call.queue)
            with self._app.session() as session:
                report.sent = Sent(call.id, queue, call.expires_at, unserved_at=now)
                if not self._calls.write(filed):
                    return False
                session.publish(call, report.sent)
            report.ended = None if call.wait else AttemptResult(now)
        except Unconfirmed as error:
            log.warning("Attempt %s: %s", call.id, error)
        except AppError as error:
            report.ended = AttemptResult(now, None, f"{call.name} was not sent: {error}", not error.transient)
        return True

    def _follow(self, attempt: Attempt, filed: Filed, sent: Sent, now: Millis) -> AttemptResult | None:
        call, is_overdue, fault = attempt.call, now >= attempt.deadline, None
        try:
            if not sent.confirmed and self._app.is_lost(sent, now):
                doubt = f"{self._app.address} did not confirm {call.name}, which may or may not run"
                return AttemptResult(now, error=doubt)
            if sent.confirmed and not call.wait:
                return AttemptResult(now)
            if (ended := self._app.outcome(sent.id)) and not ended.revoked:
                return result_of(ended, now)
            is_slow = not (ended or is_overdue) and now - attempt.began_at >= UNTAKEN_MILLIS
            if is_slow and self._app.find(sent, now) is not Whereabouts.UNKNOWN:
                filed.report.waiting_for = awaiting_worker(call.name, sent.queue, self._app.address)
        except AppError as error:
            ended, fault = None, str(error)
            filed.report.waiting_for = f"the app {self._name} ({fault})"
        # Neither its retry nor the next firing may start beside a task that is still running.
        if not (ended or is_overdue) or (found := self._app.recall(sent, now)) in NOT_OVER:
            return None
        if ended and not (ended.discarded and is_overdue):
            return result_of(ended, now)
        untaken = found is Recall.NEVER_STARTED or (found is Recall.STOPPED and not sent.holder)
        why = why_no_result(call.name, sent.queue, self._app.address, untaken=untaken, has_app=True)
        return AttemptResult(attempt.deadline, error=why if untaken else fault or why)
