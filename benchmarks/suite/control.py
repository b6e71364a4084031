"""Measures how soon a pause and a cancel take effect, in a large plan and in a small one."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from benchmarks import rollout, workload
from benchmarks.figures import Figures, interleave, ratios, require, row, scaled, table, timed
from benchmarks.processes import connect, redis_server
from executor import Client, PlanStatus, TaskStatus

ROUNDS = 1
_SMALL, _LARGE = 1000, 100_000
# A smaller plan could end before it is cancelled.
_LEAST = 20 * workload.WINDOW
_PAUSED_SECONDS = 1
_SUBMIT, _ALL_CANCELLED = "submit, s", "every Task is CANCELLED, s"


def measure(rounds: int, scale: float) -> None:
    sizes = scaled(_SMALL, scale, _LEAST), scaled(_LARGE, scale, 2 * _LEAST)
    sides = {f"{size:,} tenants": partial(_control, size) for size in sizes}
    results = interleave(rounds, sides)
    table("Control", results)
    _, large = results.values()
    slowness = ratios(large[_ALL_CANCELLED], large[_SUBMIT])
    row(f"cancelling {sizes[1]:,} over submitting them", slowness, target="2 or less")


def _control(tenants: int) -> Figures:
    with redis_server() as url, connect(url) as server, Client(url) as client, rollout.warm_worker(client):
        plan = workload.no_op_plan(tenants) | {"max_concurrency": workload.WINDOW}
        submit, plan_id = timed(lambda: client.submit(plan).id)
        server.config_set("slowlog-log-slower-than", 500)
        server.config_set("slowlog-max-len", 100_000)
        server.slowlog_reset()

        def when_busy(action: Callable[[str], object]) -> tuple[float, datetime]:
            rollout.let_complete(client, plan_id, workload.WINDOW)
            return timed(lambda: action(plan_id))[0], datetime.now(UTC)

        pause, paused_at = when_busy(client.pause)
        # Leave time for a stage to start, in case the pause fails to prevent it.
        time.sleep(_PAUSED_SECONDS)
        resumed_at = datetime.now(UTC)
        client.resume(plan_id)
        cancel, cancelled_at = when_busy(client.cancel)
        ended = client.wait(plan_id, timeout=900)
        require(ended.status is PlanStatus.CANCELLED, f"the plan is {ended.status}")
        cancelled = ended.counts.get(TaskStatus.CANCELLED, 0)
        require(cancelled == tenants - rollout.completed(ended), f"the Tasks are {ended.counts}")
        longest = max((entry["duration"] for entry in server.slowlog_get(-1)), default=0)
        starts, cancels = [], []
        for event in client.events(plan_id):
            if event.type == "TaskStageStarted":
                starts.append(event.recorded_at)
            elif event.type == "TaskCancelled":
                cancels.append(event.recorded_at)
    require(len(cancels) == cancelled, f"the history has {len(cancels)} cancelled Tasks, not {cancelled}")
    return {
        _SUBMIT: submit,
        "pause returns, ms": pause * 1000,
        "cancel returns, ms": cancel * 1000,
        "stages started after either": sum(paused_at < at < resumed_at or cancelled_at < at for at in starts),
        "Tasks cancelled": cancelled,
        _ALL_CANCELLED: cancel + (max(cancels) - cancelled_at).total_seconds(),
        "Redis's longest command, ms": longest / 1000,
    }
