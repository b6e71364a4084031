"""Deletes what is past its retention: abandoned drafts, the checkpoints of ended plans, and old plans."""

from functools import partial

from executor.engine.engine import Engine
from executor.engine.upkeep.service import Service

_CHUNKS_PER_ROUND = 10
# While more is due, the leader works harder, because it sweeps for the whole fleet.
_BUSY_PAUSE_SECONDS = 0.1


def sweeper(engine: Engine) -> Service:
    return Service("sweeper", 1, partial(sweep, engine), leader_only=True)


def sweep(engine: Engine) -> float | None:
    """Deletes a few chunks. If more may be due, returns the seconds to pause before the next round."""
    for _ in range(_CHUNKS_PER_ROUND):
        if not engine.backlog.sweep():
            return None
    return _BUSY_PAUSE_SECONDS
