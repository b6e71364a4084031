"""A Plan: one change, over many tenants."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from executor.domain.errors import Refused
from executor.domain.events import Aggregate, Event, EventType, Millis
from executor.domain.spec import Change, OnConflict, Priority
from executor.domain.states import PlanStatus, TaskStatus, move_plan

Counts = Mapping[TaskStatus, int]


def count_ended(counts: Counts) -> int:
    return sum(number for status, number in counts.items() if status.ended)


@dataclass(kw_only=True)
class Plan(Aggregate):
    name: str = ""
    change_version: str = ""
    total: int = 0
    max_concurrency: int = 0
    priority: Priority = Priority.NORMAL
    on_conflict: OnConflict = OnConflict.WAIT
    trace_id: str = ""
    status: PlanStatus = PlanStatus.CREATED
    ended_at: Millis | None = None
    # The pace is measured from the latest start or resume, so that a pause does not distort it.
    running_since: Millis | None = None
    ended_by_then: int = 0

    @classmethod
    def create(cls, id: str, change: Change, total: int, trace_id: str, by: str, now: Millis) -> Self:
        plan = cls(id=id)
        spec = change.model_dump(mode="json")
        plan._record(EventType.PLAN_CREATED, now, spec=spec, total=total, trace_id=trace_id, by=by)
        plan._record(EventType.PLAN_VALIDATION_STARTED, now)
        return plan

    def accept(self, now: Millis) -> None:
        self._record(EventType.PLAN_READY, now)

    def start(self, now: Millis) -> None:
        self._require(PlanStatus.READY, "started")
        self._record(EventType.PLAN_STARTED, now)

    def pause(self, by: str, reason: str | None, now: Millis) -> None:
        if self.status is not PlanStatus.PAUSED:
            self._require(PlanStatus.RUNNING, "paused")
            self._record(EventType.PLAN_PAUSED, now, by=by, reason=reason)

    def resume(self, counts: Counts, by: str, reason: str | None, now: Millis) -> None:
        if self.status is not PlanStatus.RUNNING:
            self._require(PlanStatus.PAUSED, "resumed")
            self._record(EventType.PLAN_RESUMED, now, by=by, reason=reason, ended=count_ended(counts))

    def settle(self, counts: Counts, now: Millis) -> None:
        """End the plan, if every Task has ended."""
        if self.status.ended or count_ended(counts) < self.total:
            return
        completed = counts.get(TaskStatus.COMPLETED, 0)
        if completed == self.total:
            self._record(EventType.PLAN_COMPLETED, now, counts=dict(counts))
        else:
            status = PlanStatus.PARTIAL_FAILED if completed else PlanStatus.FAILED
            self._record(EventType.PLAN_FAILED, now, counts=dict(counts), status=status)

    def seconds_left(self, counts: Counts, now: Millis) -> float | None:
        ended = count_ended(counts)
        if self.status is not PlanStatus.RUNNING or not self.running_since or ended <= self.ended_by_then:
            return None
        return (now - self.running_since) / 1000 / (ended - self.ended_by_then) * (self.total - ended)

    def _require(self, status: PlanStatus, action: str) -> None:
        if self.status is not status:
            raise Refused(f"Plan {self.id} is {self.status}. Only a {status} plan can be {action}.")

    def _change(self, event: Event) -> None:
        data = event.data
        if event.type is EventType.PLAN_CREATED:
            spec = data["spec"]
            self.name, self.change_version = spec["name"], spec["version"]
            self.max_concurrency = spec["max_concurrency"]
            self.priority, self.on_conflict = Priority(spec["priority"]), OnConflict(spec["on_conflict"])
            self.total, self.trace_id = data["total"], data["trace_id"]
            return
        self.status = move_plan(self.status, _STATUS_AFTER.get(event.type) or PlanStatus(data["status"]))
        if self.status is PlanStatus.RUNNING:
            self.running_since, self.ended_by_then = event.at, data.get("ended", 0)
        self.ended_at = event.at if self.status.ended else None


_STATUS_AFTER = {
    EventType.PLAN_VALIDATION_STARTED: PlanStatus.VALIDATING,
    EventType.PLAN_READY: PlanStatus.READY,
    EventType.PLAN_STARTED: PlanStatus.RUNNING,
    EventType.PLAN_PAUSED: PlanStatus.PAUSED,
    EventType.PLAN_RESUMED: PlanStatus.RUNNING,
    EventType.PLAN_COMPLETED: PlanStatus.COMPLETED,
}
