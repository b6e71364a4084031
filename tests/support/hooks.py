"""Builds plans with hooks for the `bench` fixture."""

from tests.support.bench import probe
from tests.support.plans import plan, stage


def undoable(name, **keys):
    return {"steps": [probe(name, **keys)], "rollback": [probe(f"undo {name}")]}


def hooked(tenants=2, **keys):
    hooks = {"before": undoable("before"), "after": undoable("after"), "finally": [probe("finally")]}
    return plan(stage("a", probe("a"), rollback=[probe("undo a")]), tenants=tenants, **hooks | keys)


def calls(bench):
    """Returns the probes that have run since the last call. `finally` comes with the status that it saw."""
    names = [f"{name} {context.plan.status or ''}".strip() for name, context in bench.calls]
    bench.calls.clear()
    return names
