"""Measures stages a second, and CPU time a stage, when the stages do nothing."""

import os
from functools import partial

from benchmarks import custom_step, plain_celery, throughput, workload
from benchmarks.cpu import STORE, cpu_per_stage
from benchmarks.figures import Figures, interleave, ratios, require, row, scaled, table, timed
from benchmarks.optional import has_dbos
from benchmarks.throughput import EVENTS_A_STAGE, RATE, on_celery, on_executor

ROUNDS = 3
_DBOS_TENANTS = 1000
_BUILT_IN, _CUSTOM, _DBOS = "Executor", "Executor, custom step", "DBOS"


def measure(rounds: int, scale: float) -> None:
    os.environ["EXECUTOR_INCLUDE"] = custom_step.__name__
    count, celery_count = scaled(throughput.TENANTS, scale), scaled(throughput.CELERY_TENANTS, scale)
    sides = {
        _BUILT_IN: partial(on_executor, workload.no_op_plan(count)),
        _CUSTOM: partial(on_executor, workload.custom_plan(count)),
        **{pool: partial(on_celery, pool, plain_celery.no_ops, celery_count) for pool in plain_celery.POOLS},
    }
    if has_dbos():
        sides[_DBOS] = partial(_dbos, scaled(_DBOS_TENANTS, scale))
    results = interleave(rounds, sides)
    table(f"No-op stages of {count:,} tenants, or {celery_count:,} on plain Celery's pools", results)

    ours = results[_BUILT_IN]
    if _DBOS in results:
        row("Executor's rate over DBOS's", ratios(ours[RATE], results[_DBOS][RATE]), target="1.3 or more")
    # STORE is in milliseconds, and a core has 1,000 of them in a second.
    capacity = [1000 * events for events in ratios(ours[EVENTS_A_STAGE], ours[STORE])]
    row("events a second that one Redis core carries", capacity, target="3,000 or more")
    celery = throughput.best_celery(results)
    row("Executor's rate over Celery's", ratios(ours[RATE], celery[RATE]), target="2.5 or more")
    row("the same with a custom step", ratios(results[_CUSTOM][RATE], celery[RATE]), target="1.25 or more")
    row("Redis's CPU a stage over Celery's", ratios(ours[STORE], celery[STORE]), target="1.2 or less")


def _dbos(count: int) -> Figures:
    from benchmarks import dbos_peer

    tenants, stages = workload.tenants(count), count * workload.STAGES
    with dbos_peer.warm_deployment("no_ops") as dbos:
        before = dbos.steps_recorded()
        with cpu_per_stage(dbos.workers, dbos.database, stages) as cpu:
            seconds, _ = timed(lambda: dbos.run("no_ops", tenants))
        require(dbos.steps_recorded() - before == stages, "some steps were not recorded")
    return {RATE: stages / seconds, **cpu}
