"""How soon a pause and a cancel take hold, in a large plan and in a small one."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

import redis

from benchmarks import workload
from executor import Client, TaskStatus

SIZES = (2000, 100_000)


def measure(client: Client, tenants: int) -> dict[str, float]:
    """A worker must be running."""
    plan_id = client.submit({**workload.no_op_plan(tenants), "max_concurrency": workload.WINDOW}).id
    with redis.Redis.from_url(client.redis_url) as server:
        server.config_set("slowlog-log-slower-than", 500)
        server.config_set("slowlog-max-len", 100_000)
        server.slowlog_reset()

        def when_busy(action: Callable[[str], object]) -> tuple[float, datetime]:
            done = client.status(plan_id).counts.get(TaskStatus.COMPLETED, 0)
            while client.status(plan_id).counts.get(TaskStatus.COMPLETED, 0) < done + workload.WINDOW:
                time.sleep(0.02)
            started = time.perf_counter()
            action(plan_id)
            return time.perf_counter() - started, datetime.now(UTC)

        pause, paused_at = when_busy(client.pause)
        time.sleep(1)
        resumed_at = datetime.now(UTC)
        client.resume(plan_id)
        cancel, cancelled_at = when_busy(client.cancel)
        ended_at = client.wait(plan_id, timeout=300).ended_at or cancelled_at
        longest = max((entry["duration"] for entry in server.slowlog_get(-1)), default=0)

    starts = [it.recorded_at for it in client.events(plan_id) if it.type == "TaskStageStarted"]
    return {
        "pause returns, ms": pause * 1000,
        "cancel returns, ms": cancel * 1000,
        "stages started after either": sum(paused_at < at < resumed_at or cancelled_at < at for at in starts),
        "every Task is CANCELLED, s": cancel + (ended_at - cancelled_at).total_seconds(),
        "Redis's longest command, ms": longest / 1000,
    }
