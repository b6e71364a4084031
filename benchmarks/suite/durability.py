"""Measures the cost of `appendfsync always`, which the private Redis and the compose file both use."""

import os
import tempfile
import time
from functools import partial
from statistics import median

from benchmarks import rollout, workload
from benchmarks.figures import Figures, interleave, ratios, require, row, scaled, table, timed
from benchmarks.processes import connect, redis_server
from executor import Client

ROUNDS = 2
_TENANTS = 500
_RATE = "tenants a second"
_SYNCS = 200


def measure(rounds: int, scale: float) -> None:
    count = scaled(_TENANTS, scale)
    results = interleave(
        rounds, {policy: partial(_roll_out, policy, count) for policy in ("always", "everysec")}
    )
    table(f"A write and a message for each of {count:,} tenants, default settings, by appendfsync", results)
    row("Rate with always over that with everysec", ratios(*(samples[_RATE] for samples in results.values())))
    row("One sync of this disk, ms", [_sync_seconds() * 1000])


def _roll_out(appendfsync: str, count: int) -> Figures:
    write = {"type": "redis_write", "key": "cfg:{{ tenant.id }}", "value": "{{ plan.version }}"}
    publish = {"type": "publish", "channel": "changed", "message": "{{ tenant.id }}"}
    plan = {
        "name": "routing",
        "version": "42",
        "tenants": workload.tenants(count),
        "stages": [{"name": "switch", "steps": [write]}, {"name": "announce", "steps": [publish]}],
    }
    with (
        redis_server("--appendfsync", appendfsync) as url,
        connect(url) as server,
        Client(url) as client,
        rollout.warm_worker(client),
    ):
        seconds, _ = timed(lambda: rollout.roll_out(client, plan))
        require(len(server.keys("cfg:*")) == count, "some tenants were not written")
    return {_RATE: count / seconds}


def _sync_seconds() -> float:
    """Times one fsync, which decides the ratio. On a tmpfs it is free, so set TMPDIR to a real disk."""
    taken = []
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in range(_SYNCS):
            file.write(bytes(1024))
            started = time.perf_counter()
            os.fsync(file.fileno())
            taken.append(time.perf_counter() - started)
    return median(taken)
