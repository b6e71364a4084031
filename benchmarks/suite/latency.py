"""Measures how long work waits at half of full load."""

import math
import random
import time
from collections import Counter
from itertools import accumulate
from statistics import quantiles

from benchmarks import rollout, workload
from benchmarks.figures import Figures, gather, require, scaled, table
from benchmarks.processes import connect
from executor import Client
from executor.telemetry.metrics import Timed

ROUNDS = 1
_FULL_LOAD_TENANTS = 2000
_SECONDS = 15
# This share of the tenants is submitted as one-tenant plans, to time each from submit to first stage.
_PROBE_SHARE = 0.08
_LOAD, _QUEUE_WAIT = "load, % of full", "P95 of queue wait, ms"
_COMMIT, _FIRST_STAGE = "P95 of commit is at most, ms", "P95 of submit to first stage, ms"
_TARGETS = {_LOAD: "50", _QUEUE_WAIT: "under 200", _COMMIT: "under 100", _FIRST_STAGE: "under 150"}


def measure(rounds: int, scale: float) -> None:
    with Client() as client, rollout.warm_worker(client):
        samples = gather(_at_half_load(client, scale) for _ in range(rounds))
    table("At half of full load", {"Executor": samples}, _TARGETS)


def _at_half_load(client: Client, scale: float) -> Figures:
    full, seconds = _full_load(client, scaled(_FULL_LOAD_TENANTS, scale)), scaled(_SECONDS, scale, least=3)
    steady_rate, probes = full / 2 * (1 - _PROBE_SHARE), max(round(full / 2 * _PROBE_SHARE * seconds), 2)
    plan = workload.no_op_plan(math.ceil(steady_rate * seconds)) | {"rate": f"{steady_rate:.3f}/s"}

    commits = _commits()
    steady = client.submit(plan).id
    submitted = _probe(client, probes, seconds)
    for plan_id in (steady, *submitted):
        rollout.finish(client, plan_id)
    commits = _commits() - commits

    starts = {
        plan_id: rollout.events_of(client, plan_id, "TaskStageStarted") for plan_id in (steady, *submitted)
    }
    every = [event for events in starts.values() for event in events]
    require(commits.total() >= len(every) / 2, "the histogram lacks commits")
    times = [event.recorded_at.timestamp() for event in every]
    # Events carry Redis's time, which is comparable because Redis runs on this machine.
    delays = [starts[plan_id][0].recorded_at.timestamp() - at for plan_id, at in submitted.items()]
    return {
        "full load, stages a second": full * workload.STAGES,
        _LOAD: 100 * len(every) / (max(times) - min(times)) / (full * workload.STAGES),
        _QUEUE_WAIT: _p95([event.data["waited"] for event in every]),
        _COMMIT: _p95_bound(commits),
        _FIRST_STAGE: _p95(delays) * 1000,
        "submits timed": len(delays),
    }


def _full_load(client: Client, count: int) -> float:
    """Returns full load in tenants a second. Counting the submit's time would make half load too easy."""
    plan_id = rollout.roll_out(client, workload.no_op_plan(count)).id
    starts = rollout.events_of(client, plan_id, "TaskStageStarted")
    return count / (starts[-1].recorded_at - starts[0].recorded_at).total_seconds()


def _probe(client: Client, count: int, seconds: float) -> dict[str, float]:
    """Submits one-tenant plans, and returns when each submit was called, by plan id.

    The times are random, so that they do not fall in step with a poll.
    """
    submitted, began = {}, time.time()
    for number, offset in enumerate(sorted(random.uniform(0, seconds) for _ in range(count))):
        plan = workload.no_op_plan(1) | {"tenants": [f"probe-{number}"]}
        time.sleep(max(began + offset - time.time(), 0))
        called = time.time()
        submitted[client.submit(plan).id] = called
    return submitted


def _commits() -> Counter[float]:
    """Returns the ledger's histogram of commit times, by each bucket's upper bound."""
    with connect() as server:
        series = server.hscan_iter("executor:metrics", f"{Timed.COMMIT}::*")
        buckets = {name.rpartition(":")[2]: int(count) for name, count in series}
    return Counter({float(bound): count for bound, count in buckets.items() if bound != "sum"})


def _p95(values: list[float]) -> float:
    return quantiles(values, n=20, method="inclusive")[-1]


def _p95_bound(histogram: Counter[float]) -> float:
    bounds = sorted(histogram)
    within = accumulate(histogram[bound] for bound in bounds)
    return next(
        bound for bound, count in zip(bounds, within, strict=True) if count >= 0.95 * histogram.total()
    )
