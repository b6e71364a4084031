"""One call of a `celery_task` step: it sends the task if that is still to do, and looks for its result."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from executor.broker.calls import TaskCall, TaskOutcome
from executor.broker.wording import OTHER_BACKEND, awaiting_worker, never_taken
from executor.domain.events import EventType, Millis
from executor.domain.failure import FailureType
from executor.domain.outcomes import Fault, StepError, Wait
from executor.steps.context import RunContext
from executor.steps.targets import Targets

DEFAULT_QUEUE = "celery"
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.1, 5
# Until the polls are this far apart, the queue is not looked at. Most tasks have ended by then.
_QUICK_SECONDS = 0.4
# The step gives up on an untaken message this long before the stage's time-out, so that it can say why.
_MARGIN_SECONDS = 5


@dataclass(frozen=True)
class Call:
    """The step's fields."""

    name: str
    args: list[Any]
    kwargs: dict[str, Any]
    queue: str | None
    wait: bool


class Run(ABC):
    """What is the same for every broker.

    The step's state has `ids`, the Celery ids that this run of the stage has used, of which the last is
    watched; `queue`; `sent_at` and `give_up_at`; and `pause`, the time between two polls.
    """

    broker: str

    def __init__(self, call: Call, context: RunContext, targets: Targets) -> None:
        self.call, self.context, self.targets = call, context, targets
        self.state, self.guard = context.state, context.guard

    @abstractmethod
    def send(self) -> None:
        """Records the message and sends it."""

    @abstractmethod
    def outcome(self, celery_id: str) -> TaskOutcome | None:
        """Returns how the task ended, or None if it has not."""

    @abstractmethod
    def is_untaken(self, *, surely: bool) -> bool:
        """Tells whether the message still waits for a worker. Without `surely`, a quick look will do."""

    def run(self) -> dict[str, Any] | Wait:
        if not self.state.get("ids"):
            # If the task succeeded before a `retry` of the stage, it is not called again.
            for id in self._earlier_ids() if self.call.wait else ():
                if (outcome := self.outcome(id)) and outcome.error is None:
                    return self.end(id, outcome)
            self.send()
        return self.follow()

    def follow(self) -> dict[str, Any] | Wait:
        id = self.state["ids"][-1]
        if not self.call.wait:
            return self._let_go(id)
        outcome = self.outcome(id)
        return self.end(id, outcome) if outcome else self.wait_for(self.awaited_result())

    def end(self, id: str, outcome: TaskOutcome) -> dict[str, Any]:
        if not outcome.revoked:
            self.guard.settle(id)
        if outcome.error is not None:
            raise StepError(f"{self.call.name} ({id}): {outcome.error}", code="TASK_FAILED")
        return {"id": id, "result": outcome.result}

    def awaited_result(self) -> str:
        return f"a result of the Celery task {self.call.name} from the queue {self.state['queue']}"

    def wait_for(self, reason: str) -> Wait:
        """Returns the next wait, with `reason` unless the message is untaken. Fails if its time is up."""
        is_late = self._seconds_to_give_up() == 0
        if (is_late or self.state.get("pause", 0) >= _QUICK_SECONDS) and self.is_untaken(surely=is_late):
            if is_late:
                raise self.never_taken()
            reason = awaiting_worker(self.call.name, self.state["queue"], self.broker)
        return self.pause(reason)

    def pause(self, reason: str) -> Wait:
        pause = min(self.state.get("pause", _FIRST_POLL_SECONDS) * 1.5, _LONGEST_POLL_SECONDS)
        self.state["pause"] = pause
        return Wait(min(pause, self._seconds_to_give_up() or pause), reason)

    def never_taken(self) -> Fault:
        state = self.state
        seconds = round((state["give_up_at"] - state["sent_at"]) / 1000, 1)
        message = never_taken(self.call.name, state["queue"], self.broker, seconds, has_app="app" in state)
        return Fault(message, code="STAGE_TIMEOUT", type=FailureType.TIMEOUT)

    def new_id(self, *distinction: int) -> str:
        # Each run of the stage needs a new id. Workers revoke the id of an expired message, and the result of
        # a failed task stays stored under its id.
        parts = (self.context.idempotency_key, self.guard.stage_run, *distinction)
        return str(uuid5(NAMESPACE_OID, "-".join(map(str, parts))))

    def times(self) -> dict[str, Millis]:
        """Returns `sent_at` and `give_up_at` for a message that is sent now."""
        now, left = self.guard.now(), self.guard.time_left()
        return {"sent_at": now, "give_up_at": now + round((left - min(left / 4, _MARGIN_SECONDS)) * 1000)}

    @property
    def about(self) -> str:
        return f"tenant {self.context.tenant['id']}, plan {self.context.plan.name}"

    def _seconds_to_give_up(self) -> float | None:
        """Returns None for a message that an earlier release sent."""
        give_up_at = self.state.get("give_up_at")
        return None if give_up_at is None else max(0, give_up_at - self.guard.now()) / 1000

    def _earlier_ids(self) -> list[str]:
        records = self.guard.earlier_tries().own
        return [record["id"] for record in records if record["key"] == self.context.idempotency_key]

    def _let_go(self, id: str) -> dict[str, Any]:
        """Stops watching the task. Its end is never seen, so a rollback lists it in `not_undone`."""
        guard = self.guard
        guard.settle(id)
        effect = f"{guard.task.current.stage}: {guard.step}"
        guard.task.record(EventType.STEP_UNSETTLED, guard.now(), key=id, effect=effect)
        return {"id": id}


class SharedRun(Run):
    """Uses Executor's own Redis, where the commit that records a message also sends it."""

    def __init__(self, call: Call, context: RunContext, targets: Targets) -> None:
        super().__init__(call, context, targets)
        self.broker, self._tasks = targets.broker_address, targets.tasks()

    def send(self) -> None:
        call, guard, key, id = self.call, self.guard, self.context.idempotency_key, self.new_id()
        queue = call.queue or DEFAULT_QUEUE
        # Nobody would learn that a task which is not awaited had expired.
        seconds = guard.time_left() if call.wait else None
        message = self._tasks.message(
            TaskCall(id, call.name, call.args, call.kwargs, queue, key, self.about, seconds, guard.trace)
        )
        self.state.update(ids=[id], queue=queue, **self.times())
        guard.dispatch(message, id, {"key": key, "id": id})

    def outcome(self, celery_id: str) -> TaskOutcome | None:
        return self._tasks.outcome(celery_id)

    def is_untaken(self, *, surely: bool) -> bool:
        return self._tasks.is_untaken(self.state["ids"][-1], self.state["queue"], thorough=surely)

    def awaited_result(self) -> str:
        is_slow = self.state.get("pause") == _LONGEST_POLL_SECONDS
        return super().awaited_result() + f" ({OTHER_BACKEND})" * is_slow
