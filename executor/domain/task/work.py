"""What a worker does to a Task."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from executor.domain.errors import Refused
from executor.domain.events import Event, EventType, Millis
from executor.domain.failure import Failure, FailureType
from executor.domain.hook import Hook
from executor.domain.request import POLICY, Action, Request
from executor.domain.spec import Tenant
from executor.domain.states import PlanStatus, TaskStatus
from executor.domain.task.ids import plan_id_of
from executor.domain.task.keys import Rejection
from executor.domain.task.progress import Phase
from executor.domain.task.state import TaskState

# A stage that loses this many workers in a row is taken to be what kills them.
POISON_LOSSES = 5
# A request is assumed to have ended this long after a repeat of it succeeded.
_EARLIER_TRY_MILLIS = 3_600_000

_STARTED = {
    Phase.PREFLIGHT: EventType.PREFLIGHT_STARTED,
    Phase.STAGES: EventType.STAGE_STARTED,
    Phase.ROLLBACK: EventType.UNDO_STARTED,
}
_STARTS = frozenset(_STARTED.values())


@dataclass(kw_only=True)
class Task(TaskState):
    @classmethod
    def create(
        cls,
        id: str,
        tenant: Tenant,
        now: Millis,
        wave: int = 0,
        preflight: bool = False,
        queue: str = "",
        window: int | None = None,
    ) -> Self:
        task = cls(id=id, tenant=tenant)
        given: dict[str, Any] = {"wave": wave, "preflight": preflight, "queue": queue, "window": window}
        options = {name: value for name, value in given.items() if value}
        task.record(EventType.TASK_CREATED, now, tenant=tenant, **options)
        return task

    @classmethod
    def create_hook(
        cls, id: str, hook: Hook, now: Millis, wave: int, queue: str, plan_status: PlanStatus | None
    ) -> Self:
        """Creates a hook's Task. Where a tenant's id would be shown, it has the hook's name in brackets."""
        task = cls(id=id, hook=hook)
        given: dict[str, Any] = {"wave": wave, "queue": queue, "plan_status": plan_status}
        options = {name: value for name, value in given.items() if value}
        task.record(EventType.TASK_CREATED, now, tenant={"id": f"({hook})"}, hook=hook, **options)
        return task

    @property
    def starting(self) -> bool:
        """The Task's unsaved events include the start of a stage."""
        return not _STARTS.isdisjoint([event.type for event in self.unsaved])

    def start_stage(
        self, name: str, timeout: float, now: Millis, waited: Millis = 0, with_undo: Sequence[int] = ()
    ) -> None:
        """Starts a stage, the preflight, or a part of the undo.

        `waited` is how long its message was in the broker's queue. `with_undo` lists the steps that have an
        `undo`.
        """
        self._require_between_stages()
        if self.status.ended or self.request:
            raise Refused(
                f"The Task has ended or was asked to stop, so no stage starts. It is {self.status}."
            )
        if self.status is TaskStatus.PAUSED:
            self.record(EventType.TASK_RESUMED, now)
        if self.phase is Phase.STAGES and self.status is not TaskStatus.RUNNING:
            self.record(EventType.TASK_STARTED, now)
        deadline = now + round(timeout * 1000)
        undos = {"with_undo": list(with_undo)} if with_undo else {}
        self.record(_STARTED[self.phase], now, stage=name, deadline=deadline, waited=waited, **undos)

    def complete_step(self, now: Millis) -> None:
        self.record(EventType.STEP_COMPLETED, now, stage=self.current.stage, step=self.current.step)

    def schedule_retry(self, failure: Failure, delay: float, now: Millis) -> None:
        self.record(
            EventType.STEP_RETRY_SCHEDULED,
            now,
            stage=self.current.stage,
            step=self.current.step,
            failure=asdict(failure),
            delay=round(delay, 3),
        )

    def end_stage(self, now: Millis, *, last: bool, skipped: bool = False) -> None:
        stage = self.current.stage
        if self.phase is Phase.PREFLIGHT:
            self.record(EventType.PREFLIGHT_PASSED, now)
        elif self.phase is Phase.ROLLBACK:
            self.record(EventType.UNDO_COMPLETED, now, stage=stage)
        elif skipped:
            self.record(EventType.STAGE_SKIPPED, now, stage=stage)
        else:
            self.record(EventType.STAGE_COMPLETED, now, stage=stage, steps=self.current.step + 1)
        if last:
            self.finish(now)

    def finish(self, now: Millis) -> None:
        if self.undo:
            left = [*self.undo.not_undone, *self.may_still_act]
            self.record(EventType.TASK_ROLLED_BACK, now, **self.undo.request.data, not_undone=left)
        else:
            self.record(EventType.TASK_COMPLETED, now)

    def leave(self, effect: str, now: Millis) -> None:
        """Records an effect that the undo cannot take back."""
        if self.undo and effect not in self.undo.not_undone:
            self.record(EventType.EFFECT_LEFT, now, effect=effect)

    def plan_undo(self, part: str, steps: Sequence[str], now: Millis) -> None:
        self.record(EventType.UNDO_PLANNED, now, stage=part, steps=list(steps))

    def unsettle(self, what: str, now: Millis, *, watched: str | None = None) -> None:
        """Records that the current step has sent out work that was not seen to end.

        `watched` is that work's own key, if a worker can see the work end.
        """
        if (key := watched or self.idempotency_key) not in self.unsettled or (watched and not self.watched):
            watch = {"watched": True} if watched else {}
            self.record(
                EventType.STEP_UNSETTLED, now, key=key, effect=f"{self.current.stage}: {what}", **watch
            )

    def doubt_earlier_try(self, what: str, now: Millis) -> None:
        """Records that an earlier try of the current step may still act, although a repeat succeeded."""
        key, effect = f"{self.idempotency_key}-earlier", f"{self.current.stage}: {what}"
        self.record(EventType.STEP_UNSETTLED, now, key=key, effect=effect, until=now + _EARLIER_TRY_MILLIS)

    def settle(self, key: str, now: Millis) -> None:
        """Records that the work with this key has ended."""
        if key in self.unsettled:
            self.record(EventType.STEP_SETTLED, now, key=key)

    def supersede(self, later_task: str, now: Millis) -> None:
        """Cancels the Task before it starts, because it would overwrite a newer change."""
        reason = f"superseded: the later plan {plan_id_of(later_task)} has changed the tenant"
        request = Request(Action.CANCEL, POLICY, now, reason)
        self.record(EventType.TASK_CANCELLED, now, **request.data, superseded_by=later_task)

    def skip(self, stages: Sequence[str], now: Millis) -> None:
        """Completes a Task that has not begun, without its preflight or any of its stages."""
        self.record(EventType.TASK_STARTED, now)
        for stage in stages:
            self.record(EventType.STAGE_SKIPPED, now, stage=stage)
        self.finish(now)

    def fail_before_start(self, failure: Failure, now: Millis) -> None:
        """Fails a Task that has not begun, as a failed preflight does."""
        self.record(EventType.PREFLIGHT_STARTED, now, stage=failure.stage, deadline=now, waited=0)
        self.record(EventType.TASK_FAILED, now, failure=asdict(failure))

    def lose_write(self, failure: Failure, stages_kept: Sequence[str], now: Millis) -> None:
        """Fails the Task, or its undo, because a target has lost a write.

        A retry of the Task goes on after `stages_kept`. A retry of the undo runs all of its parts again.
        """
        self.record(EventType.WRITE_LOST, now, stages_kept=list(stages_kept))
        ended = EventType.TASK_ROLLBACK_FAILED if self.undo else EventType.TASK_FAILED
        self.record(ended, now, failure=asdict(failure))

    def lose_worker(self, stage: str, losses: int, now: Millis) -> None:
        """Records that the stage's lease has expired, for the `losses`th time in a row."""
        if self.status.ended:
            raise Refused(f"The Task is {self.status}.")
        self.record(EventType.TASK_WORKER_LOST, now, stage=stage, losses=losses)
        # A Task that only waits for a Celery task did not kill its worker, and must not abandon that task.
        if losses >= POISON_LOSSES and (not self.watched or self.watched == self.idempotency_key):
            message = f"the stage lost its worker {losses} times in a row"
            self.fail(Failure(FailureType.INFRASTRUCTURE, "POISON", message, stage, losses), now)

    def fail(
        self, failure: Failure, now: Millis, *, untried: bool = False, rejection: Rejection | None = None
    ) -> None:
        """Fails the Task, or its undo. `untried` says that the current step certainly had no effect."""
        keys = self._key_changes(Rejection() if untried else rejection)
        if self.status.ended:
            raise Refused(f"The Task is {self.status}.")
        if self.undo:
            failure = replace(failure, type=FailureType.ROLLBACK)
            self.record(EventType.TASK_ROLLBACK_FAILED, now, failure=asdict(failure), **keys)
            return
        if self.status is TaskStatus.VALIDATING and failure.type is not FailureType.INFRASTRUCTURE:
            failure = replace(failure, type=FailureType.VALIDATION)
        if self.progress and self.phase is Phase.STAGES:
            steps = self._steps_tried(untried)
            self.record(
                EventType.STAGE_FAILED, now, stage=failure.stage, steps=steps, failure=asdict(failure)
            )
        self.record(EventType.TASK_FAILED, now, failure=asdict(failure), **keys)

    def interrupt(self, now: Millis, *, untried: bool = False) -> None:
        """Ends the current stage, if there is one, without completing or failing it."""
        if self.progress:
            stage, steps = self.progress.stage, self._steps_tried(untried)
            keys = self._key_changes(Rejection() if untried else None)
            self.record(EventType.STAGE_INTERRUPTED, now, stage=stage, steps=steps, **keys)

    def suspend(self, now: Millis) -> None:
        """Interrupts the current stage, which is to go on later from the same step."""
        stage, step = self.current.stage, self.current.step
        keys = self._key_changes(None)
        self.record(EventType.STAGE_INTERRUPTED, now, stage=stage, steps=step + 1, resume_at=step, **keys)

    def _steps_tried(self, untried: bool) -> int:
        """Counts the stage's completed steps, and the current one unless it certainly had no effect."""
        return self.current.step if untried else self.current.step + 1

    def _key_changes(self, rejection: Rejection | None) -> dict[str, Any]:
        """Returns event data for the end of a run: the keys that a retry keeps, and one to replace."""
        if not self.progress:
            return {}
        own = self.idempotency_key
        prefix = own.rpartition("-")[0]
        kept = [f"{prefix}-{step}" for step in range(self._steps_tried(untried=rejection is not None))]
        kept += rejection.kept_keys if rejection else ()
        keys: dict[str, Any] = {"kept_keys": kept} if kept else {}
        # The spent key differs from the step's if the request went to one instance of a service.
        if rejection and rejection.spent_key and {rejection.spent_key, own}.isdisjoint(self.kept_keys or ()):
            keys["spent_key"] = rejection.spent_key
        return keys

    def stand_by(self, now: Millis, *, paused: bool = False) -> None:
        """Notes that the Task may not start its next stage yet.

        A Task that has only passed its preflight releases its tenant, and queues again.
        """
        self._require_between_stages()
        if self.status is TaskStatus.VALIDATING:
            self.record(EventType.TASK_REQUEUED, now)
        elif paused and self.status is TaskStatus.RUNNING:
            self.record(EventType.TASK_PAUSED, now)

    def heartbeat(self, now: Millis) -> Event:
        """Returns a progress event. It changes nothing, so it is not recorded."""
        data = {
            "stage": self.progress.stage if self.progress else None,
            "completed_stages": list(self.checkpoint.completed_stages) if self.checkpoint else [],
        }
        return Event(EventType.TASK_PROGRESS, now, data, None, self.id, None if self.hook else self.tenant_id)

    def _require_between_stages(self) -> None:
        if self.progress:
            raise Refused(f"The Task is in stage {self.progress.stage}.")
