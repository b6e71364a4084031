"""Runs the same rollouts on plain Celery, as groups of chains with acks_late, results and task events."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import psutil
import redis
import urllib3
from celery import Celery, Task, chain, group, states
from celery.result import GroupResult

from benchmarks import workload
from benchmarks.figures import require
from benchmarks.processes import family, kill, wait_until, worker
from benchmarks.task_events import expecting_events

POOLS = {
    "prefork, 2 processes": ("--pool=prefork", "--concurrency=2"),
    "prefork, 4 processes": ("--pool=prefork", "--concurrency=4"),
    "threads, 4": ("--pool=threads", "--concurrency=4"),
}
# A larger batch saves little more, and keeps the worker waiting for its first messages.
_BATCH_COMMANDS = 100
_KEYS_A_POLL = 20
_REDIS_URL = os.environ["EXECUTOR_REDIS_URL"]
_redis, _http = redis.Redis.from_url(_REDIS_URL), urllib3.PoolManager()

app = Celery("plain", broker=_REDIS_URL, backend=_REDIS_URL)
app.conf.update(task_acks_late=True, worker_send_task_events=True, task_send_sent_event=True)


@app.task(name="no_op")
def no_op(tenant: str) -> None:
    pass


@app.task(name="write")
def write(tenant: str, stage: int) -> None:
    _redis.set(*workload.entry(tenant, stage))


@app.task(name="switch")
def switch(tenant: str, version: str) -> None:
    _redis.set(f"cfg:{tenant}", version)
    _redis.publish("changed", f"{tenant} {version}")


@app.task(name="verify", bind=True, max_retries=None)
def verify(self: Task, url: str, version: str) -> None:
    if _http.request("GET", url).json()["version"] != version:
        raise self.retry(countdown=workload.CHECK_SECONDS)


@contextmanager
def warm_worker(pool: str = "prefork, 4 processes") -> Iterator[psutil.Process]:
    with worker(__name__, *POOLS[pool]) as started:
        wait_until(lambda: app.control.ping(timeout=0.2), "the worker to start")
        with expecting_events(_REDIS_URL, workload.WARM_UP_STAGES):
            run(no_ops(workload.warm_up_tenants()))
        yield started
        # The work is done, and a warm shutdown would add two seconds to every run.
        kill(family(started))


def no_ops(tenants: list[str]) -> group:
    return group([chain(no_op.si(tenant) for _ in range(workload.STAGES)) for tenant in tenants])


def writes(tenants: list[str]) -> group:
    return group([chain(write.si(tenant, stage) for stage in range(workload.STAGES)) for tenant in tenants])


def run_skewed(tenants: list[str], version: str, fleet_url: str) -> None:
    """Runs the tenants in batches, because plain Celery has no sliding window to limit concurrency."""
    for start in range(0, len(tenants), workload.WINDOW):
        chains = [
            chain(switch.si(tenant, version), verify.si(f"{fleet_url}/health/{tenant}", version))
            for tenant in tenants[start : start + workload.WINDOW]
        ]
        run(group(chains))


def send(chains: group) -> GroupResult:
    """Sends the chains' messages and task events in pipelines, with kombu's `Producer.batch`."""
    with app.producer_or_acquire() as producer, producer.batch(_BATCH_COMMANDS):
        require(producer.supports_batch_publish, "kombu cannot batch on this connection")
        # A chain drops the `producer` that its group passes, and asks the app for one. So the app is made to
        # give this one.
        with patch.object(app, "producer_or_acquire", lambda _=None: nullcontext(producer)):
            return chains.apply_async()


def run(chains: group) -> GroupResult:
    """Sends the chains, and polls for their results in bulk. `join` would take more CPU from the workers."""
    sent = send(chains)
    pending = [app.backend.get_key_for_task(result.id) for result in sent.results]

    def all_succeeded() -> bool:
        while keys := pending[-_KEYS_A_POLL:]:
            found = {
                json.loads(stored)["status"] if stored else states.PENDING for stored in _redis.mget(keys)
            }
            require(not found & states.PROPAGATE_STATES, "one of plain Celery's tasks has failed")
            if found != {states.SUCCESS}:
                return False
            del pending[-_KEYS_A_POLL:]
        return True

    wait_until(all_succeeded, "plain Celery's results", 3600)
    return sent
