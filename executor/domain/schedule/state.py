"""A Schedule's state, and how each event changes it."""

from dataclasses import dataclass, field
from typing import Any

from executor.domain.events import Aggregate, Event, EventType, Millis
from executor.domain.schedule.execution import Execution, Work
from executor.domain.schedule.spec import ScheduleSpec
from executor.domain.states import ExecutionStatus, ScheduleStatus, move_schedule


@dataclass(frozen=True)
class PlanCopy:
    """Describes the plan that is stored beside a schedule."""

    name: str
    digest: str
    files: list[str]
    # The number of tenants, or None if they are read from a URL at each firing.
    tenants: int | None = None


@dataclass(kw_only=True)
class Schedule(Aggregate):
    spec: ScheduleSpec
    plan: PlanCopy | None = None
    # A firing has checked this very plan against its tenants, and found no problem.
    plan_has_passed: bool = False
    status: ScheduleStatus = ScheduleStatus.ACTIVE
    # Why the schedule is not ACTIVE.
    reason: str | None = None
    deleted: bool = False
    # The first firing that has no execution.
    cursor: Millis | None = None
    # The number of the latest execution; and that number when the schedule last stopped being ACTIVE.
    latest: int = 0
    latest_when_stopped: int = 0
    # The executions that have not ended, oldest first.
    open: tuple[Execution, ...] = ()
    # The latest execution, if it was skipped. The next skipped firing may join its record.
    skipping: Execution | None = None
    # How many executions have started.
    execution_count: int = 0
    consecutive_failures: int = 0
    last_run_at: Millis | None = None
    last_status: ExecutionStatus | None = None
    last_duration_ms: int | None = None
    # Totals over the schedule's whole life. Its history keeps only the latest executions.
    outcomes: dict[ExecutionStatus, int] = field(default_factory=dict)
    total_duration_ms: int = 0

    @property
    def work(self) -> Work:
        if self.plan:
            return Work.PLAN
        return Work.TASK if self.spec.task else Work.EVENT

    @property
    def labels(self) -> list[tuple[str, str]]:
        """The names and values by which the schedule is indexed."""
        source = [(name, value) for name, value in self.spec.source.items() if value is not None]
        return [("status", self.status), *source, *(("tag", tag) for tag in self.spec.tags)]

    @property
    def used_up(self) -> bool:
        """The executions that have started or are queued have reached `max_executions`."""
        most = self.spec.max_executions
        queued = sum(execution.status is ExecutionStatus.QUEUED for execution in self.open)
        return most is not None and self.execution_count + queued >= most

    @property
    def next_run(self) -> Millis | None:
        return self.cursor if self.status is ScheduleStatus.ACTIVE and not self.used_up else None

    @property
    def next_execution_id(self) -> str:
        return f"{self.id}-{self.latest + 1}"

    @property
    def unsaved_executions(self) -> list[Execution]:
        """The latest state of each execution that the unsaved events mention."""
        changes = {
            event.data["execution_id"]: event.data for event in self.unsaved if "execution_id" in event.data
        }
        return [Execution.read(data) for data in changes.values()]

    @property
    def unsent(self) -> list[Execution]:
        """The executions whose attempt has just begun. Their messages are sent with the save."""
        started = {
            event.data["execution_id"] for event in self.unsaved if event.type is EventType.SCHEDULE_STARTED
        }
        return [
            execution
            for execution in self.open
            if execution.execution_id in started and (execution.awaits_worker or execution.work is Work.TASK)
        ]

    def execution(self, execution_id: str) -> Execution | None:
        """Returns the open execution with this id, or None."""
        return next((execution for execution in self.open if execution.execution_id == execution_id), None)

    def _event(self, type: EventType, at: Millis, data: dict[str, Any]) -> Event:
        return super()._event(type, at, {**self.spec.source, "schedule_status": self.status, **data})

    def _change(self, event: Event) -> None:
        data = event.data
        if "spec" in data:
            self.spec = ScheduleSpec.model_validate(data["spec"])
            digest = self.plan and self.plan.digest
            self.plan = data["plan"] and PlanCopy(**data["plan"])
            self.plan_has_passed &= digest == (self.plan and self.plan.digest)
        if "execution_id" in data:
            self._apply_execution(Execution.read(data))
        self.cursor = data.get("next_firing", self.cursor)
        self.deleted = event.type is EventType.SCHEDULE_DELETED
        if (target := ScheduleStatus(data["schedule_status"])) is not self.status:
            self.status = move_schedule(self.status, target)
            if target is ScheduleStatus.ACTIVE:
                self.reason, self.consecutive_failures = None, 0
            else:
                self.reason, self.latest_when_stopped = data.get("reason"), self.latest

    def _apply_execution(self, execution: Execution) -> None:
        before, status = self.execution(execution.execution_id), execution.status
        is_new = execution.number > self.latest
        if is_new:
            self.latest, self.skipping = execution.number, None
        if status is ExecutionStatus.SKIPPED and before is None:
            self.skipping = execution
        if before and before.awaits_worker and not before.plan_id:
            self.plan_has_passed |= bool(execution.plan_id) or status is ExecutionStatus.SUCCESS
        # This is -1 for an execution that started and is now skipped, so that it no longer counts.
        started = bool(execution.started_at) - bool(before and before.started_at)
        self.execution_count += started
        if started > 0:
            self.last_run_at = execution.started_at
        others = [other for other in self.open if other is not before]
        if not status.ended:
            self.open = tuple(sorted([*others, execution], key=lambda other: other.number))
            return
        self.open = tuple(others)
        # A skipped firing that joins an earlier record is not counted again.
        if is_new or before:
            self.outcomes = {**self.outcomes, status: self.outcomes.get(status, 0) + 1}
        if status is not ExecutionStatus.SKIPPED:
            self._apply_outcome(execution)

    def _apply_outcome(self, execution: Execution) -> None:
        self.last_status, self.last_duration_ms = execution.status, execution.duration_ms
        self.total_duration_ms += execution.duration_ms or 0
        if execution.status is ExecutionStatus.SUCCESS:
            self.consecutive_failures = 0
        else:
            self.consecutive_failures += 1
