"""Builds steps and stages that can be undone, and rolls plans back on the bench."""

from tests.support.bench import probe
from tests.support.plans import stage

KEY = "cfg:{{ tenant.id }}"


def write(value="{{ plan.id }}"):
    return {"type": "redis_write", "key": KEY, "value": value}


def undoable(name, *steps, **keys):
    return stage(name, *steps, probe(name), rollback=[probe(f"undo {name}")], **keys)


def rolled_back(bench, plan_id, **options):
    """Rolls the plan back, and returns its Task."""
    bench.client.rollback(plan_id, **options)
    bench.drain()
    return bench.task(plan_id)


def roll_back(bench, plan_id):
    """Rolls the plan back, and returns the plan's view."""
    bench.client.rollback(plan_id)
    bench.drain()
    return bench.status(plan_id)
