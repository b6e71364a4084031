"""Why Tasks wait. Admission's rules, in lua/admission/rules/, decide that and store it."""

from dataclasses import dataclass
from enum import StrEnum

from executor.domain.events import Millis
from executor.domain.task import Task, position_of


class BlockerKind(StrEnum):
    """What a plan or a Task waits for."""

    # The start limits.
    STOP_REQUEST = "stop_request"
    NOT_STARTED = "not_started"
    PAUSED = "paused"
    HOOK = "hook"
    FAILURE_BUDGET = "failure_budget"
    GATE = "gate"
    WAVE = "wave"
    # The closures.
    FREEZE = "freeze"
    WINDOW = "window"
    # Another plan has yet to bring the tenant a version that this one requires.
    REQUIRES = "requires"
    # The throttles.
    MAX_CONCURRENCY = "max_concurrency"
    GROUP = "group"
    RATE = "rate"
    # No worker is running at all, or none takes the queue that is needed.
    NO_WORKER = "no_worker"
    UNSERVED_QUEUE = "unserved_queue"
    # A Task's queue state.
    TENANT_LOCK = "tenant_lock"
    FREE_WORKER = "free_worker"
    HELD = "held"
    WAIT = "wait"
    OVERDUE_STEP = "overdue_step"
    # The rest are not admission's to decide.
    RUNNING_STEP = "running_step"
    APPROVAL = "approval"
    BAKE = "bake"
    BATCH = "batch"
    CONFIRMATION = "confirmation"
    WORKER_STARTING = "worker_starting"


@dataclass(frozen=True)
class StartLimit:
    """A rule that keeps some or all of a plan's Tasks from going forward."""

    kind: BlockerKind
    # It stops the fresh Tasks from this position on. With None, it stops every Task.
    first_position: int | None
    # How many ready or sleeping Tasks have this limit as their reason.
    ready: int

    def stops(self, task: Task) -> bool:
        if self.first_position is None:
            return True
        return task.fresh and position_of(task.id) >= self.first_position


@dataclass(frozen=True)
class Throttle:
    """A rule that delays a partition's ready Tasks, although no start limit stops them."""

    kind: BlockerKind
    # When it lets the next Task start, if only time stands in the way.
    until: Millis | None
