"""Defines the plans that the workloads share, and the fleet that the skewed plan rolls out to."""

import heapq
import time
from typing import Any

from examples.server import ConfigServer

WARM_UP_TENANTS = 30
STAGES = 3
WARM_UP_STAGES = WARM_UP_TENANTS * STAGES
WINDOW = 50
CHECK_SECONDS = 0.5


def tenants(count: int) -> list[str]:
    return [str(number) for number in range(count)]


def warm_up_tenants() -> list[str]:
    """Returns tenants that no timed plan has, so that their writes cannot pass for that plan's."""
    return [f"warm-up-{number}" for number in range(WARM_UP_TENANTS)]


def adoption_seconds(tenant: str) -> float:
    return 6 if int(tenant) % 10 == 0 else 1


def ideal_seconds(count: int) -> float:
    """Returns the skewed rollout's time if each slot were reused as soon as its tenant had the version."""
    free_at = [0.0] * WINDOW
    for tenant in tenants(count):
        heapq.heapreplace(free_at, free_at[0] + adoption_seconds(tenant))
    return max(free_at)


def no_op_plan(count: int) -> dict[str, Any]:
    return _plan("no-op", count, [{"type": "wait", "duration": 0} for _ in range(STAGES)])


def custom_plan(count: int) -> dict[str, Any]:
    return _plan("custom", count, [{"type": "no_op"} for _ in range(STAGES)])


def write_plan(count: int) -> dict[str, Any]:
    templates = [entry("{{ tenant.id }}", stage) for stage in range(STAGES)]
    steps = [{"type": "redis_write", "key": key, "value": value} for key, value in templates]
    return _plan("write", count, steps)


def entry(tenant: str, stage: int) -> tuple[str, str]:
    """Returns the key and the value that a stage writes for a tenant."""
    return f"cfg:{tenant}:{stage}", f"route-{stage}-of-{tenant}"


def _plan(name: str, count: int, steps: list[dict[str, Any]]) -> dict[str, Any]:
    """Returns a plan with a stage for each step, in which all tenants may run at once."""
    return {
        "name": name,
        "version": "1",
        "max_concurrency": count,
        "tenants": tenants(count),
        "stages": [{"name": f"stage-{number}", "steps": [step]} for number, step in enumerate(steps)],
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
