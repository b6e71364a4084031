"""Measures stages a second when each stage writes one key to Redis."""

from functools import partial

from benchmarks import plain_celery, throughput, workload
from benchmarks.figures import Figures, interleave, ratios, require, row, scaled, table
from benchmarks.processes import connect
from benchmarks.throughput import RATE

ROUNDS = 3


def measure(rounds: int, scale: float) -> None:
    count, celery_count = scaled(throughput.TENANTS, scale), scaled(throughput.CELERY_TENANTS, scale)
    sides = {
        "Executor": partial(_executor, count),
        **{pool: partial(_plain, pool, celery_count) for pool in plain_celery.POOLS},
    }
    results = interleave(rounds, sides)
    table(f"A write in each stage of {count:,} tenants, or {celery_count:,} on plain Celery's pools", results)
    ours, celery = results["Executor"], throughput.best_celery(results)
    row("Executor's rate over Celery's", ratios(ours[RATE], celery[RATE]), target="1.75 or more")


def _executor(count: int) -> Figures:
    figures = throughput.on_executor(workload.write_plan(count))
    _require_writes(count)
    return figures


def _plain(pool: str, count: int) -> Figures:
    figures = throughput.on_celery(pool, plain_celery.writes, count)
    _require_writes(count)
    return figures


def _require_writes(count: int) -> None:
    expected = dict(
        workload.entry(tenant, stage)
        for tenant in workload.tenants(count)
        for stage in range(workload.STAGES)
    )
    with connect() as server:
        require(server.mget(list(expected)) == list(expected.values()), "some keys lack their values")
