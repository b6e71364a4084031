"""The peer: the same rollouts as plain Celery groups of chains, with acks_late, results and task events."""

import os
import time
from collections.abc import Iterable
from typing import Any

import redis
import urllib3
from celery import Celery, Task, chain, group

from benchmarks.workload import CHECK_SECONDS, NO_OP_STAGES, WINDOW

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
        raise self.retry(countdown=CHECK_SECONDS)


def run_no_ops(tenants: list[str]) -> None:
    _run(chain(no_op.si(tenant) for _ in range(NO_OP_STAGES)) for tenant in tenants)


def run_skewed(tenants: list[str], version: str, fleet_url: str) -> None:
    """Plain Celery has no sliding window, so it caps concurrency by batches."""
    for start in range(0, len(tenants), WINDOW):
        _run(
            chain(switch.si(tenant, version), verify.si(f"{fleet_url}/health/{tenant}", version))
            for tenant in tenants[start : start + WINDOW]
        )


def _run(chains: Iterable[Any]) -> None:
    """Polls for the results, which takes less of the machine from the workers than `join` would."""
    results = group(list(chains)).apply_async().results
    for result in reversed(results):
        while not _redis.exists(app.backend.get_key_for_task(result.id)) or not result.ready():
            time.sleep(0.02)
        if not result.successful():
            raise RuntimeError(f"plain Celery's task {result.id} is {result.state}")
