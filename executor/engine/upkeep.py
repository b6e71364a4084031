"""What every worker does in the background, so that plans need no beat and no particular process."""

from collections.abc import Callable, Iterable
from itertools import takewhile
from typing import TypeVar

from executor.domain.errors import Rejected, Unreachable
from executor.domain.states import UNDER_WAY
from executor.engine.advance import advance
from executor.engine.engine import Engine
from executor.ledger.admission import StageMessage

T = TypeVar("T")

# A round's share of a long job. It goes on in the next round.
_CHUNKS = 10
_ADVANCE_SECONDS = 0.3


def recover(engine: Engine) -> None:
    def mark_failed(stage_message: StageMessage) -> None:
        engine.broker.mark_failed(
            stage_message, "WORKER_LOST: its lease passed; the stage is sent again under a new id"
        )

    _for_each(engine.backlog.recover(), mark_failed)


def heartbeat(engine: Engine) -> None:
    def announce(task_ids: Iterable[str]) -> None:
        tasks = [record.task for record in engine.tasks.read(task_ids)]
        engine.tasks.announce([task for task in tasks if task.status in UNDER_WAY])

    _for_each(takewhile(bool, (engine.backlog.heartbeat() for _ in range(_CHUNKS))), announce)


def advance_plans(engine: Engine) -> None:
    due = engine.backlog.due_plans()
    _for_each(due, lambda plan_id: advance(engine, plan_id, _ADVANCE_SECONDS / len(due)))


def sweep(engine: Engine) -> None:
    for _ in range(_CHUNKS):
        if not engine.backlog.sweep():
            return


def _for_each(items: Iterable[T], work: Callable[[T], None]) -> None:
    """One plan that cannot be read must hold up no other, so its error is raised last."""
    fault: Exception | None = None
    for item in items:
        try:
            work(item)
        except Rejected as error:
            fault = error
        except Unreachable:
            raise
        except Exception as error:
            fault = error
    if fault:
        raise fault
