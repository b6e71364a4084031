"""Measures how long it takes to submit a large rollout, with no worker running."""

import gc
from functools import partial

from benchmarks import plain_celery, workload
from benchmarks.figures import Figures, interleave, ratios, require, row, scaled, table, timed
from benchmarks.processes import connect
from executor import Client, PlanStatus

ROUNDS = 1
_TENANTS = 10_000
_CALL, _WHOLE = "the call, ms", "with building its argument, ms"


def measure(rounds: int, scale: float) -> None:
    count = scaled(_TENANTS, scale)
    sides = {"Executor": partial(_executor, count), "plain Celery, batched": partial(_plain, count)}
    results = interleave(rounds, sides)
    table(f"Submitting {count:,} tenants", results)
    ours, theirs = results.values()
    row("times faster, the call", ratios(theirs[_CALL], ours[_CALL]), target="10 or more")
    row("times faster, with building", ratios(theirs[_WHOLE], ours[_WHOLE]))


def _executor(count: int) -> Figures:
    with Client() as client:
        client.submit(workload.no_op_plan(workload.WARM_UP_TENANTS))
        _clear()
        building, spec = timed(lambda: workload.no_op_plan(count))
        call, plan = timed(lambda: client.submit(spec))
    # Check with a second client, which knows only what is stored in Redis.
    with Client() as other:
        require(other.status(plan.id).status is PlanStatus.RUNNING, "the plan has not started")
        require(len(other.tasks(plan.id)) == count, "some Tasks are missing")
    return {_CALL: call * 1000, _WHOLE: (building + call) * 1000}


def _plain(count: int) -> Figures:
    plain_celery.send(plain_celery.no_ops(workload.warm_up_tenants()))
    _clear()
    building, chains = timed(lambda: plain_celery.no_ops(workload.tenants(count)))
    call, _ = timed(lambda: plain_celery.send(chains))
    with connect() as server:
        require(server.llen("celery") == count, "some messages are missing")
    return {_CALL: call * 1000, _WHOLE: (building + call) * 1000}


def _clear() -> None:
    """Empties Redis and collects garbage, so that neither side pays for what the other left."""
    gc.collect()
    with connect() as server:
        server.flushall()
