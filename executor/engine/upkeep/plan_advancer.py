"""Advances the plans that are due: opens their waves, passes on a cancel or a rollback, and ends them."""

from functools import partial

from executor.engine.advance import advance
from executor.engine.engine import Engine
from executor.engine.upkeep.faults import for_each
from executor.engine.upkeep.service import Service

# The due plans share this time. A plan that needs more stays due for the next round.
_SECONDS_PER_ROUND = 0.3


def plan_advancer(engine: Engine) -> Service:
    # Every worker runs it, because plans would stall while a dead leader is being replaced.
    return Service("plan-advancer", 0.5, partial(advance_plans, engine))


def advance_plans(engine: Engine) -> float | None:
    """Returns 0 if a plan has work left, so that the next round follows at once."""
    due, unfinished = engine.backlog.due_plans(), list[bool]()
    for_each(due, lambda plan_id: unfinished.append(advance(engine, plan_id, _SECONDS_PER_ROUND / len(due))))
    return 0 if any(unfinished) else None
