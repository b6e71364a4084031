"""A `celery_task` step that names an app.

Its message is recorded and watched first, and published second. If the publish is not confirmed, because the
worker was lost or the broker did not answer, the next call looks for the message. One that is nowhere to be
seen is revoked, and the task is sent again under a new id. The old id stays unsettled until its end is seen,
so a rollback lists it.
"""

import logging
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from executor.broker.apps.app import CeleryApp
from executor.broker.apps.errors import AppError, Unconfirmed
from executor.broker.apps.queues import Whereabouts
from executor.broker.calls import AppCall, Recall, Sent, TaskOutcome
from executor.domain.outcomes import Fault, Wait, Withdrawn
from executor.steps.celery_task.run import Call, Run
from executor.steps.context import RunContext
from executor.steps.targets import Targets, unknown

log = logging.getLogger(__name__)

# A run of the stage publishes at most this many messages that may have arrived.
_MOST_MESSAGES = 3


class AppRun(Run):
    """The step's state also has `app`, `sent` (what is known of the last id), and a count of `tries`."""

    def __init__(self, call: Call, context: RunContext, targets: Targets, app_name: str) -> None:
        super().__init__(call, context, targets)
        self._name = app_name
        self._sent = Sent(**self.state["sent"]) if self.state.get("ids") else None

    @property
    def _app(self) -> CeleryApp:
        return self.targets.tasks().app(self._name)

    @property
    def broker(self) -> str:  # type: ignore[override]
        return self._app.address

    def run(self) -> dict[str, Any] | Wait:
        try:
            return super().run()
        except AppError as error:
            if self._sent is None:
                raise self._not_sent(error) from None
            # The task may be running well, so only the stage's time-out ends the wait.
            return self.pause(f"the app {self._name} ({error})")
        finally:
            if self._sent:
                self.state["sent"] = asdict(self._sent)

    def send(self) -> None:
        call, guard, state, key = self.call, self.guard, self.state, self.context.idempotency_key
        queue = self._app.queue_for(call.name, call.args, call.kwargs, call.queue)
        with self._app.session() as session:
            if guard.task.stopping:
                raise Withdrawn
            state["tries"] = state.get("tries", 0) + 1
            id, earlier, times = self.new_id(state["tries"]), state.get("ids", []), self.times()
            # Nobody would learn that a task which is not awaited had expired.
            expires_at = times["give_up_at"] if call.wait else None
            sent = Sent(id, queue, expires_at, unserved_at=times["sent_at"])
            state.update(app=self._name, ids=[*earlier, id], queue=queue, sent=asdict(sent), **times)
            guard.task.unsettle(guard.step, guard.now(), watched=id)
            guard.journal({"key": key, "id": id})
            headers = {"idempotency_key": key, **(guard.trace.headers if guard.trace else {})}
            message = AppCall(
                id, call.name, call.args, call.kwargs, call.queue, headers, self.about, call.wait, expires_at
            )
            try:
                # The commit may have brought a stop request, or have outlasted the lease.
                if guard.task.stopping:
                    raise Withdrawn
                guard.lease_left()
                session.publish(message, sent)
            except Unconfirmed as error:
                log.warning("Task %s: %s", guard.task.id, error)
            except (AppError, Withdrawn):
                self._forget(id, earlier)
                raise
            self._sent = sent

    def follow(self) -> dict[str, Any] | Wait:
        is_lost = not self._last.confirmed and self._app.is_lost(self._last, self.guard.now())
        if is_lost and len(self.state["ids"]) < _MOST_MESSAGES:
            # The runner takes Withdrawn to mean that nothing was sent. After a wait, it recalls the message.
            with suppress(Withdrawn):
                self.send()
        if not self._last.confirmed:
            return self.wait_for(f"a sign that {self.broker} has got {self.call.name}")
        return super().follow()

    def end(self, id: str, outcome: TaskOutcome) -> dict[str, Any]:
        _settle_earlier(self.context, self._app)
        if outcome.discarded and self._last.has_expired(self.guard.now()):
            raise self.never_taken()
        return super().end(id, outcome)

    def outcome(self, celery_id: str) -> TaskOutcome | None:
        return self._app.outcome(celery_id)

    def is_untaken(self, *, surely: bool) -> bool:
        found = self._app.find(self._last, self.guard.now(), thorough=surely)
        return found is not Whereabouts.UNKNOWN and not (surely and found is Whereabouts.UNSERVED)

    @property
    def _last(self) -> Sent:
        assert self._sent
        return self._sent

    def _forget(self, id: str, earlier: list[str]) -> None:
        """Takes back the record of a message that was certainly not sent, and watches the one before it."""
        guard = self.guard
        guard.settle(id)
        self.state["ids"] = earlier
        if self._sent:
            guard.task.unsettle(guard.step, guard.now(), watched=self._sent.id)

    def _not_sent(self, error: AppError) -> Fault:
        apps = self.targets.tasks().apps
        if self._name in apps:
            code = "APP_UNAVAILABLE" if error.transient else "APP_ERROR"
            fault = Fault(f"{self.call.name} was not sent: {error}", code=code, transient=error.transient)
        else:
            fault = Fault(str(unknown("app", self._name, apps)), code="UNKNOWN_APP")
        fault.untried = True
        return fault


def recall_from_app(context: RunContext, targets: Targets) -> Recall:
    state = context.state
    try:
        app = targets.tasks().app(state["app"])
    except AppError:
        return Recall.UNSEEN
    sent = Sent(**state["sent"])
    found = app.recall(sent, context.guard.now())
    state["sent"] = asdict(sent)
    _settle_earlier(context, app)
    return Recall.STOPPED if found is Recall.NEVER_STARTED and len(state["ids"]) > 1 else found


def _settle_earlier(context: RunContext, app: CeleryApp) -> None:
    """Settles the messages that were taken for lost, and have ended or been discarded after all."""
    for id in context.state.get("ids", [])[:-1]:
        with suppress(AppError):
            if app.outcome(id):
                context.guard.settle(id)
