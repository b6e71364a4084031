"""Runs the same rollouts on plain Celery, as groups of chains with acks_late, results and task events."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import redis
import urllib3
from celery import Celery, Task, chain, group, states
from celery.result import GroupResult

from benchmarks import workload
from benchmarks.figures import require
from benchmarks.processes import wait_until, worker
from benchmarks.task_events import expecting_events

_KEYS_A_POLL = 20
_REDIS_URL = os.environ["EXECUTOR_REDIS_URL"]
_redis, _http = redis.Redis.from_url(_REDIS_URL), urllib3.PoolManager()

app = Celery("plain", broker=_REDIS_URL, backend=_REDIS_URL)
app.conf.update(task_acks_late=True, worker_send_task_events=True, task_send_sent_event=True)


@app.task(name="no_op")
def no_op(tenant: str) -> None:
    pass


@app.task(name="switch")
def switch(tenant: str, version: str) -> None:
    _redis.set(f"cfg:{tenant}", version)
    _redis.publish("changed", f"{tenant} {version}")


@app.task(name="verify", bind=True, max_retries=None)
def verify(self: Task, url: str, version: str) -> None:
    if _http.request("GET", url).json()["version"] != version:
        raise self.retry(countdown=workload.CHECK_SECONDS)


@contextmanager
def warm_worker(pool: str = "prefork") -> Iterator[psutil.Process]:
    with worker(__name__, pool) as started:
        wait_until(lambda: app.control.ping(timeout=0.2), "the worker to start")
        with expecting_events(_REDIS_URL, workload.WARM_UP_STAGES):
            run_no_ops(workload.tenants(workload.WARM_UP_TENANTS))
        yield started


def no_ops(tenants: list[str]) -> group:
    return group([chain(no_op.si(tenant) for _ in range(workload.NO_OP_STAGES)) for tenant in tenants])


def run_no_ops(tenants: list[str]) -> GroupResult:
    return _run(no_ops(tenants))


def run_skewed(tenants: list[str], version: str, fleet_url: str) -> None:
    """Runs the tenants in batches, because plain Celery has no sliding window to limit concurrency."""
    for start in range(0, len(tenants), workload.WINDOW):
        chains = [
            chain(switch.si(tenant, version), verify.si(f"{fleet_url}/health/{tenant}", version))
            for tenant in tenants[start : start + workload.WINDOW]
        ]
        _run(group(chains))


def _run(chains: group) -> GroupResult:
    """Sends the chains, and polls for their results in bulk. `join` would take more CPU from the workers."""
    sent = chains.apply_async()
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
