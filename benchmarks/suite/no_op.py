"""Measures stages a second, and CPU time a stage, when the stages do nothing."""

from functools import partial

import redis

from benchmarks import plain_celery, rollout, workload
from benchmarks.cpu import cpu_per_stage, process_of
from benchmarks.figures import Figures, interleave, ratios, require, row, scaled, table, timed
from benchmarks.optional import has_dbos
from benchmarks.processes import CONCURRENCY, connect
from executor import Client

ROUNDS = 5
# The number of tenants for each pool. Threads use one core, so they take about as long for half as many.
_TENANTS = {"prefork": 1000, "threads": 500}
_RATE = "stages a second"


def measure(rounds: int, scale: float) -> None:
    for pool, size in _TENANTS.items():
        count = scaled(size, scale)
        sides = {"Executor": partial(_executor, pool, count), "plain Celery": partial(_plain, pool, count)}
        if pool == "prefork" and has_dbos():
            sides["DBOS"] = partial(_dbos, count)
        results = interleave(rounds, sides)
        table(f"No-op stages of {count:,} tenants, {pool}, concurrency {CONCURRENCY}", results)
        ours = results.pop("Executor")[_RATE]
        for peer, theirs in results.items():
            target = "1.25 or more" if peer == "plain Celery" else ""
            row(f"Executor's rate over that of {peer}", ratios(ours, theirs[_RATE]), target=target)


def _executor(pool: str, count: int) -> Figures:
    plan, stages = workload.no_op_plan(count), count * workload.NO_OP_STAGES
    with connect() as server, Client() as client:
        server.flushall()
        with (
            rollout.warm_worker(client, pool) as worker,
            cpu_per_stage([worker], process_of(server), stages) as cpu,
        ):
            seconds, ended = timed(lambda: rollout.roll_out(client, plan))
        rollout.require_stages(client, ended.id, stages)
        _require_results(server, stages)
    return {_RATE: stages / seconds, **cpu}


def _plain(pool: str, count: int) -> Figures:
    tenants, stages = workload.tenants(count), count * workload.NO_OP_STAGES
    with connect() as server:
        server.flushall()
        with (
            plain_celery.warm_worker(pool) as worker,
            cpu_per_stage([worker], process_of(server), stages) as cpu,
        ):
            seconds, _ = timed(lambda: plain_celery.run_no_ops(tenants))
        _require_results(server, stages)
    return {_RATE: stages / seconds, **cpu}


def _require_results(server: redis.Redis, stages: int) -> None:
    stored = len(set(server.scan_iter("celery-task-meta-*", 1000)))
    require(stored >= stages + workload.WARM_UP_STAGES, f"only {stored} results are stored")


def _dbos(count: int) -> Figures:
    from benchmarks import dbos_peer

    tenants, stages = workload.tenants(count), count * workload.NO_OP_STAGES
    with dbos_peer.warm_deployment("no_ops") as dbos:
        before = dbos.steps_recorded()
        with cpu_per_stage(dbos.workers, dbos.database, stages) as cpu:
            seconds, _ = timed(lambda: dbos.run("no_ops", tenants))
        require(dbos.steps_recorded() - before == stages, "some steps were not recorded")
    return {_RATE: stages / seconds, **cpu}
