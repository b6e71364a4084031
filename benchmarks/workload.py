"""Defines the plans that the workloads share, and the fleet that the skewed plan rolls out to."""

import heapq
import time
from typing import Any

from examples.server import ConfigServer

WARM_UP_TENANTS = 30
NO_OP_STAGES = 3
WARM_UP_STAGES = WARM_UP_TENANTS * NO_OP_STAGES
WINDOW = 50
CHECK_SECONDS = 0.5


def tenants(count: int) -> list[str]:
    return [str(number) for number in range(count)]


def adoption_seconds(tenant: str) -> float:
    return 6 if int(tenant) % 10 == 0 else 1


def ideal_seconds(count: int) -> float:
    """Returns the skewed rollout's time if each slot were reused as soon as its tenant had the version."""
    free_at = [0.0] * WINDOW
    for tenant in tenants(count):
        heapq.heapreplace(free_at, free_at[0] + adoption_seconds(tenant))
    return max(free_at)


def no_op_plan(count: int) -> dict[str, Any]:
    stages = [{"name": f"stage-{n}", "steps": [{"type": "wait", "duration": 0}]} for n in range(NO_OP_STAGES)]
    return {
        "name": "no-op",
        "version": "1",
        "max_concurrency": count,
        "tenants": tenants(count),
        "stages": stages,
    }


def skewed_plan(count: int, version: str, fleet_url: str) -> dict[str, Any]:
    write = {"type": "redis_write", "key": "cfg:{{ tenant.id }}", "value": "{{ plan.version }}"}
    publish = {"type": "publish", "channel": "changed", "message": "{{ tenant.id }} {{ plan.version }}"}
    check = {
        "type": "health_check",
        "url": fleet_url + "/health/{{ tenant.id }}",
        "interval": CHECK_SECONDS,
        "attempts": 100,
    }
    return {
        "name": "skewed",
        "version": version,
        "max_concurrency": WINDOW,
        "tenants": tenants(count),
        "stages": [{"name": "switch", "steps": [write, publish]}, {"name": "verify", "steps": [check]}],
    }


class Fleet(ConfigServer):
    """Reports a tenant's new version once its adoption time has passed since the message."""

    def __init__(self, redis_url: str) -> None:
        self._heard: dict[str, tuple[str, float]] = {}
        super().__init__(redis_url, "changed")

    def config(self, tenant: str) -> dict[str, str]:
        version, adopted_at = self._heard.get(tenant, ("old", 0))
        return {"version": version if time.monotonic() >= adopted_at else "old"}

    def adopted(self, version: str) -> int:
        return sum(self.config(tenant)["version"] == version for tenant in self._heard)

    def hear(self, message: str) -> None:
        tenant, version = message.split()
        self._heard[tenant] = (version, time.monotonic() + adoption_seconds(tenant))
