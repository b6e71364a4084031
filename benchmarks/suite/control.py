"""Measures how soon a pause and a cancel take effect, in a large plan and in a small one."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from benchmarks import rollout, workload
from benchmarks.figures import Figures, interleave, require, scaled, table, timed
from benchmarks.processes import connect, redis_server
from executor import Client, PlanStatus

ROUNDS = 1
_SMALL, _LARGE = 1000, 10_000
# A smaller plan could end before it is cancelled.
_LEAST = 10 * workload.WINDOW
_PAUSED_SECONDS = 1


def measure(rounds: int, scale: float) -> None:
    sizes = scaled(_SMALL, scale, _LEAST), scaled(_LARGE, scale, 2 * _LEAST)
    sides = {f"{size:,} tenants": partial(_control, size) for size in sizes}
    table("Control, prefork", interleave(rounds, sides))


def _control(tenants: int) -> Figures:
    with redis_server() as url, connect(url) as server, Client(url) as client, rollout.warm_worker(client):
        plan_id = client.submit(workload.no_op_plan(tenants) | {"max_concurrency": workload.WINDOW}).id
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
        longest = max((entry["duration"] for entry in server.slowlog_get(-1)), default=0)
        starts = [event.recorded_at for event in rollout.events_of(client, plan_id, "TaskStageStarted")]
    return {
        "pause returns, ms": pause * 1000,
        "cancel returns, ms": cancel * 1000,
        "stages started after either": sum(paused_at < at < resumed_at or cancelled_at < at for at in starts),
        "every Task is CANCELLED, s": cancel
        + ((ended.ended_at or cancelled_at) - cancelled_at).total_seconds(),
        "Redis's longest command, ms": longest / 1000,
    }
