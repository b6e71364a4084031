"""Events, and the aggregate that changes only by applying them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import Field

# Milliseconds since 1970, on Redis's clock.
Millis = int


class EventType(StrEnum):
    PLAN_CREATED = "PlanCreated"
    PLAN_VALIDATION_STARTED = "PlanValidationStarted"
    PLAN_READY = "PlanReady"
    PLAN_STARTED = "PlanStarted"
    PLAN_PAUSED = "PlanPaused"
    PLAN_RESUMED = "PlanResumed"
    PLAN_UPDATED = "PlanUpdated"
    PLAN_WAVE_OPENED = "PlanWaveOpened"
    PLAN_APPROVAL_REQUESTED = "PlanApprovalRequested"
    PLAN_APPROVED = "PlanApproved"
    PLAN_CANCEL_REQUESTED = "PlanCancelRequested"
    PLAN_ROLLBACK_STARTED = "PlanRollbackStarted"
    PLAN_COMPLETED = "PlanCompleted"
    PLAN_FAILED = "PlanFailed"
    PLAN_CANCELLED = "PlanCancelled"
    PLAN_ROLLED_BACK = "PlanRolledBack"
    PLAN_REOPENED = "PlanReopened"
    PLAN_HOOK_STARTED = "PlanHookStarted"
    PLAN_HOOK_ENDED = "PlanHookEnded"
    PLAN_GATE_HELD = "PlanGateHeld"
    PLAN_GATE_RELEASED = "PlanGateReleased"
    PLAN_GATE_OVERRIDDEN = "PlanGateOverridden"
    PLAN_GATE_FAILED = "PlanGateFailed"

    TASK_CREATED = "TaskCreated"
    TASK_STARTED = "TaskStarted"
    TASK_PAUSED = "TaskPaused"
    TASK_RESUMED = "TaskResumed"
    TASK_COMPLETED = "TaskCompleted"
    TASK_FAILED = "TaskFailed"
    TASK_CANCELLED = "TaskCancelled"
    TASK_PROGRESS = "TaskProgress"
    TASK_WORKER_LOST = "TaskWorkerLost"
    TASK_REQUEUED = "TaskRequeued"
    TASK_PAUSE_REQUESTED = "TaskPauseRequested"
    TASK_CANCEL_REQUESTED = "TaskCancelRequested"
    TASK_ROLLBACK_REQUESTED = "TaskRollbackRequested"
    TASK_RETRY_STARTED = "TaskRetryStarted"
    TASK_ROLLBACK_STARTED = "TaskRollbackStarted"
    TASK_ROLLED_BACK = "TaskRolledBack"
    TASK_ROLLBACK_FAILED = "TaskRollbackFailed"
    TASK_DROPPED = "TaskDropped"

    PREFLIGHT_STARTED = "TaskPreflightStarted"
    PREFLIGHT_PASSED = "TaskPreflightPassed"
    STAGE_STARTED = "TaskStageStarted"
    STAGE_COMPLETED = "TaskStageCompleted"
    STAGE_SKIPPED = "TaskStageSkipped"
    STAGE_FAILED = "TaskStageFailed"
    STAGE_INTERRUPTED = "TaskStageInterrupted"
    UNDO_PLANNED = "TaskUndoPlanned"
    UNDO_STARTED = "TaskUndoStarted"
    UNDO_COMPLETED = "TaskUndoCompleted"
    EFFECT_LEFT = "TaskEffectLeft"
    STEP_COMPLETED = "TaskStepCompleted"
    STEP_RETRY_SCHEDULED = "TaskStepRetryScheduled"
    STEP_UNSETTLED = "TaskStepUnsettled"
    STEP_SETTLED = "TaskStepSettled"
    WRITE_LOST = "TaskWriteLost"
    GATES_LOOKED = "TaskGatesLooked"

    SCHEDULE_CREATED = "ScheduleTaskCreated"
    SCHEDULE_UPDATED = "ScheduleTaskUpdated"
    SCHEDULE_PAUSED = "ScheduleTaskPaused"
    SCHEDULE_RESUMED = "ScheduleTaskResumed"
    SCHEDULE_COMPLETED = "ScheduleTaskCompleted"
    SCHEDULE_CANCELLED = "ScheduleTaskCancelled"
    SCHEDULE_DELETED = "ScheduleTaskDeleted"
    SCHEDULE_QUEUED = "ScheduleTaskQueued"
    SCHEDULE_STARTED = "ScheduleTaskStarted"
    SCHEDULE_PLAN_SUBMITTED = "ScheduleTaskPlanSubmitted"
    SCHEDULE_PLAN_RETRYING = "ScheduleTaskPlanRetrying"
    SCHEDULE_EXECUTED = "ScheduleTaskExecuted"
    SCHEDULE_FAILED = "ScheduleTaskFailed"
    SCHEDULE_SKIPPED = "ScheduleTaskSkipped"

    # Reports go to the feed only. They are not part of any aggregate's history.
    PLAN_REFUSED = "PlanRefused"
    PLAN_DRIFTED = "PlanDrifted"
    PLAN_REPAIRED = "PlanRepaired"
    PLAN_ARCHIVED = "PlanArchived"
    PLAN_RESTORED = "PlanRestored"
    FREEZE_ADDED = "FreezeAdded"
    FREEZE_LIFTED = "FreezeLifted"
    EVENTS_MISSED = "EventsMissed"


@dataclass(frozen=True)
class Event:
    type: EventType
    at: Millis
    data: dict[str, Any]
    # The event's position in its aggregate's history, from 1. Heartbeats and notices have none.
    sequence: int | None = None
    task_id: str | None = None
    tenant: str | None = None


@dataclass(kw_only=True)
class Aggregate(ABC):
    """A Plan, a Task or a Schedule. It changes only by applying events, so a replay gives the same state.

    `version` is the sequence number of the last event that was applied.
    """

    id: str
    version: int = 0
    created_at: Millis = 0
    updated_at: Millis = 0
    unsaved: Annotated[list[Event], Field(exclude=True)] = field(default_factory=list, compare=False)

    @property
    def saved_version(self) -> int:
        return self.version - len(self.unsaved)

    def apply(self, event: Event) -> None:
        if event.sequence != self.version + 1:
            raise ValueError(f"{self.id} is at version {self.version} and cannot take event {event.sequence}")
        self._change(event)
        self.created_at = self.created_at or event.at
        self.updated_at = event.at
        self.version += 1

    def copy(self) -> Self:
        """Returns a shallow copy. That is safe, because events replace values and never mutate them."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), unsaved=list(self.unsaved))
        return twin

    def record(self, type: EventType, at: Millis, /, **data: Any) -> None:
        """Applies a new event, and keeps it in `unsaved` for the ledger to store."""
        # Two processes estimate Redis's clock a little differently, and history must not run backwards.
        event = self._event(type, max(at, self.updated_at), data)
        self.apply(event)
        self.unsaved.append(event)

    def _event(self, type: EventType, at: Millis, data: dict[str, Any]) -> Event:
        return Event(type, at, data, self.version + 1)

    @abstractmethod
    def _change(self, event: Event) -> None: ...
