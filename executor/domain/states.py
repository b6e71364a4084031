"""The states of Plans, Tasks and Schedules. The three tables alone say which moves are allowed."""

from collections.abc import Mapping
from enum import StrEnum

from executor.domain.errors import Refused


class PlanStatus(StrEnum):
    CREATED = "CREATED"
    VALIDATING = "VALIDATING"
    READY = "READY"
    RUNNING = "RUNNING"
    PAUSED = "PAUSED"
    COMPLETED = "COMPLETED"
    PARTIAL_FAILED = "PARTIAL_FAILED"
    FAILED = "FAILED"
    ROLLING_BACK = "ROLLING_BACK"
    ROLLED_BACK = "ROLLED_BACK"
    CANCELLED = "CANCELLED"

    @property
    def ended(self) -> bool:
        return self in {_P.COMPLETED, _P.PARTIAL_FAILED, _P.FAILED, _P.ROLLED_BACK, _P.CANCELLED}


class TaskStatus(StrEnum):
    CREATED = "CREATED"
    PENDING = "PENDING"
    VALIDATING = "VALIDATING"
    VALIDATION_FAILED = "VALIDATION_FAILED"
    RUNNING = "RUNNING"
    PAUSED = "PAUSED"
    RESUMING = "RESUMING"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"
    ROLLING_BACK = "ROLLING_BACK"
    ROLLED_BACK = "ROLLED_BACK"
    ROLLBACK_FAILED = "ROLLBACK_FAILED"

    @property
    def ended(self) -> bool:
        return self in _TASK_ENDS

    @property
    def failed(self) -> bool:
        return self in _TASK_FAILURES


class StageStatus(StrEnum):
    """What has become of one stage of a Task."""

    NOT_BEGUN = "NOT_BEGUN"
    RUNNING = "RUNNING"
    COMPLETED = "COMPLETED"
    SKIPPED = "SKIPPED"
    FAILED = "FAILED"
    INTERRUPTED = "INTERRUPTED"
    ROLLING_BACK = "ROLLING_BACK"
    ROLLED_BACK = "ROLLED_BACK"
    NOT_UNDONE = "NOT_UNDONE"
    ROLLBACK_FAILED = "ROLLBACK_FAILED"


class ScheduleStatus(StrEnum):
    ACTIVE = "ACTIVE"
    PAUSED = "PAUSED"
    COMPLETED = "COMPLETED"
    CANCELLED = "CANCELLED"
    FAILED = "FAILED"

    @property
    def ended(self) -> bool:
        return self in (_S.COMPLETED, _S.CANCELLED)


class ExecutionStatus(StrEnum):
    QUEUED = "QUEUED"
    RUNNING = "RUNNING"
    RETRYING = "RETRYING"
    SUCCESS = "SUCCESS"
    FAILED = "FAILED"
    TIMEOUT = "TIMEOUT"
    SKIPPED = "SKIPPED"

    @property
    def ended(self) -> bool:
        return self not in (ExecutionStatus.QUEUED, ExecutionStatus.RUNNING, ExecutionStatus.RETRYING)


_P, _T, _S = PlanStatus, TaskStatus, ScheduleStatus
_TASK_FAILURES = {_T.VALIDATION_FAILED, _T.FAILED, _T.ROLLBACK_FAILED}
_TASK_ENDS = {*_TASK_FAILURES, _T.COMPLETED, _T.CANCELLED, _T.ROLLED_BACK}
# A Task in one of these states is working through its preflight, its stages or its undo.
UNDER_WAY = {_T.VALIDATING, _T.RUNNING, _T.ROLLING_BACK}

PLAN_TRANSITIONS: Mapping[PlanStatus, set[PlanStatus]] = {
    _P.CREATED: {_P.VALIDATING},
    _P.VALIDATING: {_P.READY},
    _P.READY: {_P.RUNNING, _P.CANCELLED},
    _P.RUNNING: {_P.PAUSED, _P.COMPLETED, _P.PARTIAL_FAILED, _P.FAILED, _P.ROLLING_BACK, _P.CANCELLED},
    # A paused plan can end, because the stages that were running at the pause may have been the last.
    _P.PAUSED: {_P.RUNNING, _P.COMPLETED, _P.PARTIAL_FAILED, _P.FAILED, _P.ROLLING_BACK, _P.CANCELLED},
    # A plan runs again while some of its tenants are retried or rolled back.
    _P.COMPLETED: {_P.RUNNING, _P.ROLLING_BACK},
    _P.PARTIAL_FAILED: {_P.RUNNING, _P.ROLLING_BACK},
    _P.FAILED: {_P.RUNNING, _P.ROLLING_BACK},
    _P.CANCELLED: {_P.RUNNING, _P.ROLLING_BACK},
    _P.ROLLING_BACK: {_P.ROLLED_BACK, _P.FAILED},
    _P.ROLLED_BACK: set(),
}

TASK_TRANSITIONS: Mapping[TaskStatus, set[TaskStatus]] = {
    _T.CREATED: {_T.PENDING, _T.CANCELLED},
    _T.PENDING: {_T.VALIDATING, _T.RUNNING, _T.PAUSED, _T.FAILED, _T.CANCELLED, _T.ROLLING_BACK},
    # A retried Task's earlier attempt may have changed the tenant, so it can be FAILED or ROLLING_BACK
    # straight from its preflight.
    _T.VALIDATING: {_T.RUNNING, _T.PENDING, _T.VALIDATION_FAILED, _T.FAILED, _T.CANCELLED, _T.ROLLING_BACK},
    _T.VALIDATION_FAILED: {_T.PENDING},
    _T.RUNNING: {_T.PAUSED, _T.COMPLETED, _T.FAILED, _T.CANCELLED, _T.ROLLING_BACK},
    _T.PAUSED: {_T.RESUMING, _T.PENDING, _T.FAILED, _T.CANCELLED, _T.ROLLING_BACK},
    _T.RESUMING: {_T.RUNNING, _T.PAUSED, _T.FAILED, _T.CANCELLED, _T.ROLLING_BACK},
    # COMPLETED and ROLLED_BACK are taken back if a target turns out to have lost the Task's writes.
    _T.COMPLETED: {_T.ROLLING_BACK, _T.FAILED},
    _T.FAILED: {_T.PENDING, _T.ROLLING_BACK},
    _T.CANCELLED: {_T.PENDING, _T.ROLLING_BACK},
    _T.ROLLING_BACK: {_T.ROLLED_BACK, _T.ROLLBACK_FAILED},
    _T.ROLLED_BACK: {_T.PENDING, _T.ROLLBACK_FAILED},
    _T.ROLLBACK_FAILED: {_T.ROLLING_BACK},
}

SCHEDULE_TRANSITIONS: Mapping[ScheduleStatus, set[ScheduleStatus]] = {
    _S.ACTIVE: {_S.PAUSED, _S.COMPLETED, _S.CANCELLED, _S.FAILED},
    _S.PAUSED: {_S.ACTIVE, _S.COMPLETED, _S.CANCELLED},
    _S.FAILED: {_S.ACTIVE, _S.COMPLETED, _S.CANCELLED},
    # An ended schedule comes back only when it is updated or added again. `resume` is refused.
    _S.COMPLETED: {_S.ACTIVE},
    _S.CANCELLED: {_S.ACTIVE},
}


def move_plan(current: PlanStatus, target: PlanStatus) -> PlanStatus:
    if target not in PLAN_TRANSITIONS[current]:
        raise Refused(f"The plan is {current}, so it cannot become {target}.")
    return target


def move_task(current: TaskStatus, target: TaskStatus) -> TaskStatus:
    if target not in TASK_TRANSITIONS[current]:
        raise Refused(f"The Task is {current}, so it cannot become {target}.")
    return target


def move_schedule(current: ScheduleStatus, target: ScheduleStatus) -> ScheduleStatus:
    if target not in SCHEDULE_TRANSITIONS[current]:
        raise Refused(f"The schedule is {current}, so it cannot become {target}.")
    return target
