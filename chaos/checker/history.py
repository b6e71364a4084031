"""Works out each Task's history from its events, without using Executor's own code for that."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from chaos.evidence import Evidence, Hit
from executor import EventView

# The ledger's times are rounded down to this.
TICK = 0.001
_ENDINGS = ("TaskCompleted", "TaskFailed", "TaskCancelled", "TaskRolledBack", "TaskRollbackFailed")
_UNIT_ENDINGS = (
    "TaskStageCompleted",
    "TaskStageFailed",
    "TaskStageInterrupted",
    "TaskUndoCompleted",
    *_ENDINGS,
)


@dataclass
class Window:
    """A window is the time in which one step, or one part of an undo, may reach a target."""

    unit: str
    step: int
    opened: float
    # Rises when every stage must run again: on a retry after an undo, or with `--from-start`.
    attempt: int
    # Rises each time that a retry or a rollback starts the Task again.
    round: int
    # `tenure` rises when the Task releases its tenant, and `slot` when it may have released its slot.
    tenure: int
    slot: int
    # Whether the retry or rollback that started this round was forced.
    forced: bool
    closed: float = math.inf
    interrupted: bool = False
    # Whether the ledger said, as the window closed, that the stage may still take effect.
    unsettled: bool = False
    # Whether a person had used `--force` by then, which stops Executor from waiting for the step.
    given_up: bool = False
    # Whether the stage had timed out or was terminated by then, either of which ends a custom step.
    cut_short: bool = False
    # The times at which the step lost its worker, or was scheduled for a retry.
    breaks: list[float] = field(default_factory=list)

    def is_for(self, hit: Hit) -> bool:
        return self.unit == hit.unit and (hit.undoes or str(self.step) == hit.step)

    def has(self, moment: float) -> bool:
        return self.opened <= moment <= self.closed + TICK


@dataclass
class History:
    windows: list[Window] = field(default_factory=list)
    # When each stage of each attempt was first checkpointed.
    checkpoints: dict[tuple[int, str], float] = field(default_factory=dict)
    # The `not_undone` of each rollback, with later additions, by the time at which the rollback ended.
    rolled_back: dict[float, list[str]] = field(default_factory=dict)
    attempt: int = 0
    # The Task's hits in order, except those excused as late, which are in `late`.
    hits: list[tuple[Hit, Window]] = field(default_factory=list)
    late: list[tuple[Hit, Window]] = field(default_factory=list)


def histories(evidence: Evidence) -> dict[tuple[str, str], History]:
    """Returns each Task's history, by plan id and tenant."""
    events = defaultdict(list)
    for plan in evidence.plans:
        for event in plan.events:
            if event.tenant:
                events[plan.view.id, event.tenant].append(event)
    return defaultdict(History, {task: _read(task_events) for task, task_events in events.items()})


def _read(events: list[EventView]) -> History:
    history, round, tenure, slot, undone = History(), 0, 0, 0, False
    current: Window | None = None
    unsettled: dict[str, str] = {}
    forced = given_up = terminated = False
    for event, following in zip(events, [*events[1:], None], strict=True):
        at, kind, data = event.recorded_at.timestamp(), event.type, event.data
        given_up = kind != "TaskRetryStarted" and (given_up or "force" in data)
        terminated = kind not in ("TaskStageStarted", "TaskUndoStarted") and (
            terminated or "terminate" in data
        )
        if current and kind in ("TaskWorkerLost", "TaskStepRetryScheduled"):
            current.breaks.append(at)
        if current and kind in (*_UNIT_ENDINGS, "TaskStepCompleted"):
            current.unsettled = any(effect.startswith(f"{current.unit}: ") for effect in unsettled.values())
            current.given_up = given_up
            current.cut_short = terminated or data.get("failure", {}).get("code") == "STAGE_TIMEOUT"
            current.closed, current.interrupted = at, kind == "TaskStageInterrupted"
            current = None
        match kind:
            case "TaskStageStarted" | "TaskUndoStarted" | "TaskStepCompleted":
                step = data.get("step", -1) + 1
                current = Window(data["stage"], step, at, history.attempt, round, tenure, slot, forced)
                history.windows.append(current)
            case "TaskStageCompleted":
                history.checkpoints.setdefault((history.attempt, data["stage"]), at)
            case "TaskRetryStarted":
                history.attempt += undone or "from_start" in data
                round, undone, forced = round + 1, False, "force" in data
            case "TaskRollbackStarted":
                round, slot, forced = round + 1, slot + 1, "force" in data
            case "TaskRolledBack":
                history.rolled_back[at], undone = list(data["not_undone"]), True
            case "TaskEffectLeft" if undone:
                history.rolled_back[max(history.rolled_back)].append(data["effect"])
            case "TaskStepUnsettled":
                unsettled[data["key"]] = data["effect"]
            case "TaskStepSettled":
                unsettled.pop(data["key"], None)
            case "TaskPaused":
                slot += 1
        if kind in _ENDINGS and not _undoes_itself(event, following):
            tenure, slot = tenure + 1, slot + 1
    return history


def _undoes_itself(event: EventView, following: EventView | None) -> bool:
    """Returns whether `on_failure` began a rollback as the Task failed. Such a Task keeps its tenant."""
    return (
        event.type == "TaskFailed"
        and following is not None
        and (following.type, following.recorded_at) == ("TaskRollbackStarted", event.recorded_at)
        and following.data["reason"] == "on_failure"
    )
