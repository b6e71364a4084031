"""Measures how much of its no-op rate a worker keeps when Redis is far from it. The submitter stays near."""

import os
from functools import partial
from statistics import median

from benchmarks import throughput, workload
from benchmarks.delay_proxy import delayed
from benchmarks.figures import Figures, interleave, ratios, require, row, scaled, table, timed
from benchmarks.processes import connect

ROUNDS = 2
_ADDED_MS = 20
_PINGS = 15
_ROUND_TRIP = "the worker's round trip to Redis, ms"


def measure(rounds: int, scale: float) -> None:
    count, url = scaled(throughput.TENANTS, scale), os.environ["EXECUTOR_REDIS_URL"]
    with delayed(url, _ADDED_MS / 1000) as distant_url:
        urls = {"loopback": url, f"{_ADDED_MS} ms away": distant_url}
        results = interleave(rounds, {side: partial(_run, count, url) for side, url in urls.items()})
    near, far = results.values()
    require(min(far[_ROUND_TRIP]) >= _ADDED_MS, "the proxy does not delay")
    table(f"No-op stages of {count:,} tenants, by the worker's distance from Redis", results)
    kept = ratios(far[throughput.RATE], near[throughput.RATE])
    row("distant rate over that on loopback", kept, target="0.6 or more")


def _run(count: int, worker_url: str) -> Figures:
    with connect(worker_url) as server:
        round_trip = median(timed(server.ping)[0] for _ in range(_PINGS))
    return {_ROUND_TRIP: round_trip * 1000, **throughput.on_executor(workload.no_op_plan(count), worker_url)}
