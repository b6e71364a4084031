"""A Task: one tenant's way through the stages of a plan."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from executor.domain.errors import Refused
from executor.domain.events import Aggregate, Event, EventType, Millis
from executor.domain.failure import Failure, FailureType
from executor.domain.spec import Tenant
from executor.domain.states import TaskStatus, move_task

POISON_LOSSES = 5


def task_id(plan_id: str, position: int) -> str:
    return f"{plan_id}-{position}"


def plan_id_of(task_id: str) -> str:
    return task_id.rpartition("-")[0]


@dataclass(frozen=True)
class Checkpoint:
    """The stages that never run again. Their steps' outputs are stored apart, out of the events."""

    last_stage: int
    completed_stages: tuple[str, ...]
    skipped_stages: tuple[str, ...]
    saved_at: Millis


@dataclass(frozen=True)
class Progress:
    """How far the stage that has begun has come."""

    stage: str
    deadline: Millis
    step: int = 0
    retries: int = 0


@dataclass(kw_only=True)
class Task(Aggregate):
    tenant: Tenant = field(default_factory=dict)
    status: TaskStatus = TaskStatus.CREATED
    checkpoint: Checkpoint | None = None
    progress: Progress | None = None
    failure: Failure | None = None
    reason: str | None = None

    @classmethod
    def create(cls, id: str, tenant: Tenant, now: Millis) -> Self:
        task = cls(id=id, tenant=tenant)
        task._record(EventType.TASK_CREATED, now, tenant=tenant)
        return task

    @property
    def plan_id(self) -> str:
        return plan_id_of(self.id)

    @property
    def tenant_id(self) -> str:
        return str(self.tenant["id"])

    @property
    def stage(self) -> int:
        """The index of the stage that runs now, or next."""
        return self.checkpoint.last_stage + 1 if self.checkpoint else 0

    @property
    def current(self) -> Progress:
        if self.progress is None:
            raise Refused("The Task is not in a stage.")
        return self.progress

    @property
    def idempotency_key(self) -> str:
        """The same for every try of the current step, and for no other step."""
        return f"{self.id}-{self.stage}-{self.current.step}"

    def start_stage(self, name: str, timeout: float, now: Millis) -> None:
        self._require_between_stages()
        if self.status is TaskStatus.PAUSED:
            self._record(EventType.TASK_RESUMED, now)
        if self.status is not TaskStatus.RUNNING:
            self._record(EventType.TASK_STARTED, now)
        self._record(EventType.STAGE_STARTED, now, stage=name, deadline=now + round(timeout * 1000))

    def complete_step(self, now: Millis) -> None:
        self._record(EventType.STEP_COMPLETED, now, stage=self.current.stage, step=self.current.step)

    def schedule_retry(self, failure: Failure, delay: float, now: Millis) -> None:
        self._record(
            EventType.STEP_RETRY_SCHEDULED,
            now,
            stage=self.current.stage,
            step=self.current.step,
            failure=asdict(failure),
            delay=round(delay, 3),
        )

    def end_stage(self, now: Millis, *, last: bool, skipped: bool = False) -> None:
        type = EventType.STAGE_SKIPPED if skipped else EventType.STAGE_COMPLETED
        self._record(type, now, stage=self.current.stage)
        if last:
            self._record(EventType.TASK_COMPLETED, now)

    def lose_worker(self, stage: str, losses: int, now: Millis) -> None:
        """The stage's lease has passed, for the `losses`th time running."""
        if self.status.ended:
            raise Refused(f"The Task is {self.status}.")
        self._record(EventType.TASK_WORKER_LOST, now, stage=stage, losses=losses)
        if losses >= POISON_LOSSES:
            message = f"the stage lost its worker {losses} times running"
            self.fail(Failure(FailureType.INFRASTRUCTURE, "POISON", message, stage), now)

    def fail(self, failure: Failure, now: Millis) -> None:
        if self.progress:
            self._record(EventType.STAGE_FAILED, now, stage=failure.stage, failure=asdict(failure))
        self._record(EventType.TASK_FAILED, now, failure=asdict(failure))

    def pause(self, now: Millis) -> None:
        self._require_between_stages()
        if self.status is not TaskStatus.PAUSED:
            self._record(EventType.TASK_PAUSED, now)

    def cancel(self, reason: str, now: Millis) -> None:
        self._require_between_stages()
        self._record(EventType.TASK_CANCELLED, now, reason=reason)

    def heartbeat(self, now: Millis) -> Event:
        """A report that changes nothing, and so is not recorded."""
        data = {
            "stage": self.progress.stage if self.progress else None,
            "completed_stages": list(self.checkpoint.completed_stages) if self.checkpoint else [],
        }
        return Event(EventType.TASK_PROGRESS, now, data, None, self.id, self.tenant_id)

    def _require_between_stages(self) -> None:
        if self.progress:
            raise Refused(f"The Task is in stage {self.progress.stage}.")

    def _event(self, type: EventType, at: Millis, data: dict[str, Any]) -> Event:
        return Event(type, at, data, self.version + 1, self.id, self.tenant_id)

    def _change(self, event: Event) -> None:
        if target := _STATUS_AFTER.get(event.type):
            self.status = move_task(self.status, target)
        data = event.data
        match event.type:
            case EventType.TASK_CREATED:
                self.tenant = data["tenant"]
            case EventType.STAGE_STARTED:
                self.progress = Progress(data["stage"], data["deadline"])
            case EventType.STEP_COMPLETED:
                self.progress = replace(self.current, step=self.current.step + 1, retries=0)
            case EventType.STEP_RETRY_SCHEDULED:
                self.progress = replace(self.current, retries=self.current.retries + 1)
            case EventType.STAGE_COMPLETED | EventType.STAGE_SKIPPED:
                self.checkpoint = self._checkpoint_after(event)
                self.progress = None
            case EventType.STAGE_FAILED:
                self.progress = None
            case EventType.TASK_FAILED:
                self.failure = Failure(**{**data["failure"], "type": FailureType(data["failure"]["type"])})
            case EventType.TASK_CANCELLED:
                self.reason = data["reason"]

    def _checkpoint_after(self, event: Event) -> Checkpoint:
        before = self.checkpoint or Checkpoint(-1, (), (), 0)
        after = replace(before, last_stage=self.stage, saved_at=event.at)
        if event.type is EventType.STAGE_SKIPPED:
            return replace(after, skipped_stages=(*before.skipped_stages, event.data["stage"]))
        return replace(after, completed_stages=(*before.completed_stages, event.data["stage"]))


_STATUS_AFTER = {
    EventType.TASK_CREATED: TaskStatus.PENDING,
    EventType.TASK_STARTED: TaskStatus.RUNNING,
    EventType.TASK_PAUSED: TaskStatus.PAUSED,
    EventType.TASK_RESUMED: TaskStatus.RESUMING,
    EventType.TASK_COMPLETED: TaskStatus.COMPLETED,
    EventType.TASK_FAILED: TaskStatus.FAILED,
    EventType.TASK_CANCELLED: TaskStatus.CANCELLED,
}
