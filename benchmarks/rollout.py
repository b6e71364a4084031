"""Runs a plan on Executor, and makes sure that it was really run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import redis

from benchmarks import workload
from benchmarks.figures import require
from benchmarks.processes import connect, wait_until, worker
from benchmarks.task_events import expecting_events
from executor import Client, EventView, PlanView, TaskStatus
from executor.engine.wait import Watcher

_TIMEOUT_SECONDS = 3600


@contextmanager
def warm_worker(client: Client, worker_url: str | None = None) -> Iterator[psutil.Process]:
    """Runs the default worker. It reaches the client's Redis by `worker_url`, if that is given."""
    url = client.redis_url
    with worker("workers", EXECUTOR_REDIS_URL=worker_url or url) as started, connect(url) as server:
        wait_until(lambda: registered_workers(server), "the worker to start")
        with expecting_events(url, workload.WARM_UP_STAGES):
            roll_out(client, workload.no_op_plan(workload.WARM_UP_TENANTS))
        yield started


def registered_workers(server: redis.Redis) -> int:
    return server.zcard("executor:workers")


def roll_out(client: Client, plan: dict[str, Any], watch: Watcher | None = None) -> PlanView:
    return finish(client, client.submit(plan).id, watch)


def finish(client: Client, plan_id: str, watch: Watcher | None = None) -> PlanView:
    plan = client.wait(plan_id, _TIMEOUT_SECONDS, watch=watch)
    require(completed(plan) == plan.total, f"the plan is {plan.status}: {plan.failures}")
    return plan


def completed(plan: PlanView) -> int:
    return plan.counts.get(TaskStatus.COMPLETED, 0)


def let_complete(client: Client, plan_id: str, more: int) -> None:
    goal = completed(client.status(plan_id)) + more
    wait_until(lambda: completed(client.status(plan_id)) >= goal, "Tasks to complete")


def events_of(client: Client, plan_id: str, type: str) -> list[EventView]:
    return [event for event in client.events(plan_id) if event.type == type]


def require_stages(client: Client, plan_id: str, stages: int) -> None:
    done = len(events_of(client, plan_id, "TaskStageCompleted"))
    require(done == stages, f"the history has {done} completed stages, not {stages}")
