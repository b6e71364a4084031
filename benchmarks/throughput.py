"""Measures stages a second and CPU a stage, on Executor and on each of plain Celery's pools.

Every run has an empty Redis and a new worker, and is timed from the submit to the last result.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from statistics import median
from typing import Any

import redis
from celery import group

from benchmarks import plain_celery, rollout, workload
from benchmarks.cpu import cpu_per_stage, process_of
from benchmarks.figures import Figures, Samples, require, timed
from benchmarks.processes import connect
from executor import Client

# Each side runs for a few seconds, so that its start and its end weigh about as much as the other's.
TENANTS, CELERY_TENANTS = 2000, 600
RATE, EVENTS_A_STAGE = "stages a second", "events a stage"


def on_executor(plan: dict[str, Any], worker_url: str | None = None) -> Figures:
    stages = len(plan["tenants"]) * workload.STAGES
    with connect() as server, Client() as client:
        server.flushall()
        with rollout.warm_worker(client, worker_url) as worker:
            # The worker may load or start something for a step type when it first meets it.
            rollout.roll_out(client, plan | {"tenants": workload.warm_up_tenants()})
            results = _results(server)
            with cpu_per_stage([worker], process_of(server), stages) as cpu:
                seconds, ended = timed(lambda: rollout.roll_out(client, plan))
        require(_results(server) - results >= stages, "some results are not stored")
        events = Counter(event.type for event in client.events(ended.id) if event.task_id)
    require(events["TaskStageCompleted"] == stages, "the history lacks stages")
    # The submit records these, however many stages a Task has.
    del events["TaskCreated"]
    return {RATE: stages / seconds, **cpu, EVENTS_A_STAGE: events.total() / stages}


def on_celery(pool: str, chains: Callable[[list[str]], group], count: int) -> Figures:
    tenants, stages = workload.tenants(count), count * workload.STAGES
    with connect() as server:
        server.flushall()
        with plain_celery.warm_worker(pool) as worker:
            results = _results(server)
            with cpu_per_stage([worker], process_of(server), stages) as cpu:
                seconds, _ = timed(lambda: plain_celery.run(chains(tenants)))
        require(_results(server) - results >= stages, "some results are not stored")
    return {RATE: stages / seconds, **cpu}


def best_celery(results: Mapping[str, Samples]) -> Samples:
    """Returns the samples of plain Celery's pool with the highest median rate, and prints which it is."""
    best = max(plain_celery.POOLS, key=lambda pool: median(results[pool][RATE]))
    print(f"Against plain Celery's best pool, which is {best}")
    return results[best]


def _results(server: redis.Redis) -> int:
    return len(server.keys("celery-task-meta-*"))
