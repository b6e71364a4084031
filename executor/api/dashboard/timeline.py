"""Turns a Task's events into a timeline. The first run, each retry and each rollback is one round."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from executor.api.dashboard.words import duration
from executor.domain.events import EventType as E
from executor.domain.view import counted
from executor.events.views import EventView

_BEGINS = {E.STAGE_STARTED, E.PREFLIGHT_STARTED, E.UNDO_STARTED}
_ENDS = {
    E.STAGE_COMPLETED: "COMPLETED",
    E.PREFLIGHT_PASSED: "COMPLETED",
    E.UNDO_COMPLETED: "ROLLED_BACK",
    E.STAGE_SKIPPED: "SKIPPED",
    E.STAGE_INTERRUPTED: "INTERRUPTED",
    E.STAGE_FAILED: "FAILED",
    E.TASK_ROLLBACK_FAILED: "ROLLBACK_FAILED",
}
_MILESTONES = {
    E.TASK_CREATED: ("Created", "CREATED"),
    E.TASK_REQUEUED: ("Queued again", "PENDING"),
    E.TASK_RETRY_STARTED: ("Retried", "PENDING"),
    E.TASK_PAUSE_REQUESTED: ("Pause requested", "PAUSED"),
    E.TASK_PAUSED: ("Paused", "PAUSED"),
    E.TASK_RESUMED: ("Resumed", "RESUMING"),
    E.TASK_CANCEL_REQUESTED: ("Cancel requested", "CANCELLED"),
    E.TASK_CANCELLED: ("Cancelled", "CANCELLED"),
    E.TASK_ROLLBACK_REQUESTED: ("Rollback requested", "ROLLING_BACK"),
    E.TASK_ROLLBACK_STARTED: ("Rollback begun", "ROLLING_BACK"),
    E.TASK_ROLLED_BACK: ("Rolled back", "ROLLED_BACK"),
    E.TASK_ROLLBACK_FAILED: ("Rollback failed", "ROLLBACK_FAILED"),
    E.TASK_COMPLETED: ("Completed", "COMPLETED"),
    E.TASK_FAILED: ("Failed", "FAILED"),
    E.TASK_DROPPED: ("Fixed by hand", "CANCELLED"),
}
_EFFECTS_REMAIN = ("Rolled back, but effects remain", "PARTLY_UNDONE")


@dataclass(frozen=True)
class Note:
    at: datetime
    code: str
    text: str


@dataclass
class Row:
    at: datetime
    title: str
    status: str
    is_stage: bool = False
    is_drop: bool = False
    seconds: float | None = None
    by: str | None = None
    reason: str | None = None
    notes: list[Note] = field(default_factory=list)


@dataclass
class Round:
    title: str
    rows: list[Row] = field(default_factory=list)


def timeline(events: Iterable[EventView]) -> list[Round]:
    rounds, runs = [Round("First run")], 1
    stage: Row | None = None
    for event in events:
        type, data, at = E(event.type), event.data, event.occurred_at
        if type is E.TASK_RETRY_STARTED:
            runs += 1
            rounds.append(Round(f"Run {runs}"))
        elif type is E.TASK_ROLLBACK_STARTED:
            rounds.append(Round("Rollback"))
        rows, note = rounds[-1].rows, _note(event)
        if type in _BEGINS:
            title = "Preflight" if type is E.PREFLIGHT_STARTED else data["stage"]
            stage = Row(at, title, "RUNNING", is_stage=True)
            rows.append(stage)
        if stage and note:
            stage.notes.append(note)
        if stage and type in _ENDS:
            stage.status, stage.seconds = _ENDS[type], (at - stage.at).total_seconds()
            stage = None
        if type in _MILESTONES:
            title, status = _EFFECTS_REMAIN if data.get("not_undone") else _MILESTONES[type]
            is_drop = type is E.TASK_DROPPED
            rows.append(Row(at, title, status, is_drop=is_drop, by=data.get("by"), reason=data.get("reason")))
        # When a stage fails, the Task's own event repeats that failure. Show it only once.
        if note and rows and not stage and not any(note in row.notes for row in rows[-2:]):
            rows[-1].notes.append(note)
    return rounds


def _note(event: EventView) -> Note | None:
    data, at = event.data, event.occurred_at
    if failure := data.get("failure"):
        tries = f" ({counted(failure['attempts'], 'attempt')})" * (failure["attempts"] > 1)
        then = f". Next attempt after {duration(data['delay'])}." if "delay" in data else ""
        return Note(at, failure["code"], f"{failure['message']}{tries}{then}")
    if event.type == E.TASK_WORKER_LOST:
        return Note(at, "WORKER_LOST", f"Stage {data['stage']} lost its worker, and was sent again.")
    if event.type == E.STEP_UNSETTLED and "watched" not in data:
        return Note(
            at, "OUTCOME_UNKNOWN", f"{data['effect']} was not seen to end, and may still take effect."
        )
    return Note(at, "NOT_UNDONE", data["effect"]) if event.type == E.EFFECT_LEFT else None
