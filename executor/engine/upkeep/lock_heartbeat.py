"""Renews the tenants' locks, and reports the progress of the Tasks that hold them."""

from collections.abc import Iterable, Iterator
from functools import partial

from executor.domain.states import UNDER_WAY
from executor.engine.engine import Engine
from executor.engine.upkeep.faults import for_each
from executor.engine.upkeep.service import Service

# What one round leaves is still due in the next.
_CHUNKS_PER_ROUND = 10


def lock_heartbeat(engine: Engine) -> Service:
    # Every worker runs it, because a lock could expire while a dead leader is being replaced.
    return Service("lock-heartbeat", 0.5, partial(heartbeat, engine))


def heartbeat(engine: Engine) -> None:
    def announce(task_ids: Iterable[str]) -> None:
        tasks = [record.task for record in engine.tasks.read(task_ids)]
        engine.tasks.announce([task for task in tasks if task.status in UNDER_WAY])

    for_each(_renew_due_locks(engine), announce)


def _renew_due_locks(engine: Engine) -> Iterator[list[str]]:
    """Renews a chunk of locks at a time, and yields the ids of each chunk's Tasks."""
    for _ in range(_CHUNKS_PER_ROUND):
        if not (task_ids := engine.backlog.heartbeat()):
            return
        yield task_ids
