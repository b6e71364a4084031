"""Compares the time of a rollout in which every tenth tenant is slow with the least time possible."""

import os
from collections.abc import Callable
from functools import partial
from secrets import token_hex

from benchmarks import plain_celery, rollout, workload
from benchmarks.figures import Figures, interleave, require, scaled, table, timed
from benchmarks.optional import has_dbos
from executor import Client

# One round is enough, because the time is nearly all waiting, and varies little.
ROUNDS = 1
_TENANTS = 300
_RATIO = "ratio to the ideal"


def measure(rounds: int, scale: float) -> None:
    count = scaled(_TENANTS, scale)
    ideal = workload.ideal_seconds(count)

    def judge(run: Callable[[int, str, str], float]) -> Figures:
        version = token_hex(4)
        with workload.Fleet(os.environ["EXECUTOR_REDIS_URL"]) as fleet:
            seconds = run(count, version, fleet.url)
            require(fleet.adopted(version) == count, "some tenants do not have the new version")
        return {"seconds": seconds, _RATIO: seconds / ideal}

    sides = {"Executor": partial(judge, _executor), "plain Celery": partial(judge, _plain)}
    if has_dbos():
        sides["DBOS"] = partial(judge, _dbos)
    title = f"A skewed rollout to {count} tenants; the ideal is {ideal:.1f} s"
    table(title, interleave(rounds, sides), {_RATIO: "1.07 or less"})


def _executor(count: int, version: str, fleet_url: str) -> float:
    with Client() as client, rollout.warm_worker(client):
        return timed(lambda: rollout.roll_out(client, workload.skewed_plan(count, version, fleet_url)))[0]


def _plain(count: int, version: str, fleet_url: str) -> float:
    with plain_celery.warm_worker():
        return timed(lambda: plain_celery.run_skewed(workload.tenants(count), version, fleet_url))[0]


def _dbos(count: int, version: str, fleet_url: str) -> float:
    from benchmarks import dbos_peer

    with dbos_peer.warm_deployment("skewed") as dbos:
        return timed(lambda: dbos.run("skewed", workload.tenants(count), version, fleet_url))[0]
