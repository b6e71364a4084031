"""Records each try of a program, so that none overlaps another, and none is repeated by mistake.

A try is committed before its program starts. From then on the Task is watched, so it keeps its tenant until
the program is known to have ended.

If the worker is lost, no other machine can see the program. But its supervisor sends TERM by the end of the
lease, and KILL within `grace` of that. The next worker got the Task after the lease had ended, so it waits
for `grace`, and then knows that the program is gone.
"""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any, Self

from executor.steps.context import RunContext

# Allows for a busy machine, and for the time that a killed process takes to go.
_MARGIN_SECONDS = 1

Record = Mapping[str, Any]


class Outcome(StrEnum):
    NOT_STARTED = "not_started"
    # This is also what a try is recorded as while it runs.
    INTERRUPTED = "interrupted"
    FAILED = "failed"
    SUCCEEDED = "succeeded"


def started(records: Sequence[Record]) -> list[Record]:
    """Returns, of a step's journal, the tries whose program started."""
    return [record for record in records if record.get("outcome", Outcome.NOT_STARTED) != Outcome.NOT_STARTED]


def seconds_until_gone(context: RunContext, grace: float = 0) -> float:
    """Returns how long the program of a lost worker may still run. That is 0 if there is none."""
    guard, state = context.guard, context.state
    if _watch_key(context) not in guard.task.unsettled:
        return 0
    wait = state.get("grace", grace) + _MARGIN_SECONDS
    gone_at: int = state.setdefault("gone_at", guard.now() + round(wait * 1000))
    return max(gone_at - guard.now(), 0) / 1000


def _watch_key(context: RunContext) -> str:
    """It differs from the step's own key, under which a POISON failure would free the tenant at once."""
    return f"{context.guard.task.idempotency_key}-program"


class Tries:
    """The tries of one program of the current step."""

    def __init__(self, context: RunContext, name: str | None, latest: Record | None = None) -> None:
        """Tries with the same `name` are repeats of each other. Those without one are not journalled."""
        self._context, self._guard, self._name, self.latest = context, context.guard, name, latest

    @classmethod
    def of_run(cls, context: RunContext) -> Self:
        """A `retry` that starts the work anew gives the program another name, but never in a rollback."""
        guard = context.guard
        name = context.once_key() if guard.undoing else f"{context.once_key()}-{guard.task.generation}"
        tries = cls(context, name)
        for record in started(guard.journal_so_far().own)[-1:]:
            unresolved = record["outcome"] == Outcome.INTERRUPTED and not tries.retried_since(record)
            if record["name"] == name or record["run"] == guard.stage_run or unresolved:
                tries.latest = record
        return tries

    @classmethod
    def of_undo(cls, context: RunContext, undone: Record) -> Self:
        name = f"undo-{undone['run']}"
        own = [record for record in started(context.guard.journal_so_far().own) if record["name"] == name]
        return cls(context, name, own[-1] if own else None)

    def retried_since(self, record: Record) -> bool:
        """Tells whether a person has asked for a retry since that try. A policy or a schedule is none."""
        task = self._guard.task
        request = task.undo.request if task.undo else task.retry
        if request is None or not request.is_by_person:
            return False
        return bool(record["round"] != self._round)

    def failure_stands(self, record: Record) -> bool:
        """Tells whether nobody has asked to repeat a failed try. A schedule may ask, except for an undo."""
        if self._guard.undoing:
            return not self.retried_since(record)
        return bool(record["run"] == self._guard.stage_run)

    @property
    def untried(self) -> bool:
        """True if no program has started in this run of the stage."""
        return not self._context.state.get("tries")

    def forget_lost_program(self) -> None:
        self._guard.settle(_watch_key(self._context))
        self._context.state.pop("gone_at", None)

    def begin(self, grace: float) -> None:
        guard, state = self._guard, self._context.state
        state.update(grace=grace, tries=state.get("tries", 0) + 1)
        guard.task.unsettle(guard.step, guard.now(), watched=_watch_key(self._context))
        self._commit(Outcome.INTERRUPTED, None, amend=False)

    def end(self, outcome: Outcome, output: object = None) -> None:
        if outcome is Outcome.NOT_STARTED:
            self._context.state["tries"] -= 1
        self._guard.settle(_watch_key(self._context))
        self._commit(outcome, output, amend=True)

    @property
    def _round(self) -> int:
        """A number that changes when the Task is retried, or its failed undo is asked for again."""
        retry = self._guard.task.retry
        return self._guard.stage_run if self._guard.undoing else retry.at if retry else 0

    def _commit(self, outcome: Outcome, output: object, *, amend: bool) -> None:
        if self._name is None:
            self._guard.save()
            return
        record = {"name": self._name, "run": self._guard.stage_run, "round": self._round, "outcome": outcome}
        self._guard.journal({**record, "output": self._context.redactor.seal(output)}, amend=amend)
