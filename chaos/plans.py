"""Builds the tenants, and the plans and schedules that change them."""

import random
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from chaos.evidence import CACHE, JOBS, STORE
from chaos.target import TIMEOUT_SECONDS

Spec = dict[str, Any]

SCOPES = ("routing", "limits")
# The name of the plans whose versions race. They have no scope.
RACING = "release"
# For each stage, the indexes of the steps that reach a target.
EFFECTS = {
    "prepare": ("0", "1"),
    "switch": ("0", "2"),
    "migrate": ("0", "1"),
    "reindex": ("0",),
    "notify": ("0",),
    "verify": ("0",),
}
# The stages of a short plan.
BRIEF = ("prepare", "switch", "verify")
# The stages that have `rollback` steps.
UNDONE_BY_REQUEST = ("prepare", "switch", "reindex")
# The stage that has an `ack` step.
ACKED = "notify"
# The stages whose request is sent by a user's code, and the kind of that code.
SENT_BY = {"migrate": "custom step", "reindex": "Celery task"}
# The time-out of the stages in SENT_BY. Executor waits this long for a lost Celery task.
STAGE_SECONDS = 10
_DATABASES = 4
_WORKER = "{{ secret('WORKER') }}"


def fleet(size: int) -> list[str]:
    return [f"t{number}" for number in range(size)]


def database_of(tenant: str) -> str:
    return f"db{int(tenant[1:]) % _DATABASES}"


def first_values(tenants: Sequence[str]) -> dict[str, str]:
    """Returns the store's initial values. Every other tenant has none, so some undos must delete a key."""
    steps = ("prepare:1:", "switch:0 ", "migrate:0:", "notify:0:")
    locations = [f"data:{area}:{step}" for area in (*SCOPES, RACING) for step in steps]
    return {location + tenant: f"first of {tenant}" for location in locations for tenant in tenants[::2]}


def label_of(spec: Spec) -> str:
    return f"{spec['name']} {spec['version']}"


def plan(
    name: str,
    url: str,
    scope: str | None,
    tenants: Sequence[str],
    stages: Sequence[str] = BRIEF,
    timeout: float = TIMEOUT_SECONDS,
) -> Spec:
    def call(unit: str, step: str, **more: str) -> Spec:
        headers = {
            "Unit": unit,
            "Step": step,
            "Label": "{{ plan.name }} {{ plan.version }}",
            "Refuses": "{{ tenant.refuses }}",
        }
        return {"url": url + "/{{ plan.id }}/{{ tenant.id }}", "headers": headers | more}

    def request(unit: str, step: str) -> Spec:
        return {"type": "http", "method": "POST", "timeout": timeout, **call(unit, step, Worker=_WORKER)}

    def job(unit: str, step: str) -> Spec:
        return {"type": "celery_task", "name": "jobs.reindex", "queue": JOBS, "kwargs": call(unit, step)}

    def key(stage: str, step: int) -> str:
        return f"data:{scope or name}:{stage}:{step}:{{{{ tenant.id }}}}"

    write = {"type": "redis_write", "connection": STORE, "value": "{{ plan.id }} by " + _WORKER}
    ack = {
        "type": "ack",
        "write": {"connection": STORE, "key": key(ACKED, 0), "value": "{{ plan.id }}"},
        "publish": {"connection": STORE, "channel": "changed", "message": key(ACKED, 0)},
        "verify": {"url": f"{url}/{key(ACKED, 0)}", "interval": "150ms"},
        "footprint": {"regex": ".+"},
        "timeout": "20s",
    }
    steps = {
        "prepare": [request("prepare", "0"), {**write, "key": key("prepare", 1)}],
        "switch": [
            {**write, "key": f"data:{scope or name}:switch:0", "field": "{{ tenant.id }}"},
            {"type": "wait", "duration": "200ms"},
            request("switch", "2"),
        ],
        # The restore's position in the undo depends on whether the custom step has an `undo`, and a deploy
        # changes that.
        "migrate": [{**write, "key": key("migrate", 0)}, {"type": "migrate", **call("migrate", "1")}],
        "reindex": [job("reindex", "0")],
        "notify": [ack],
        "verify": [request("verify", "0")],
    }
    undo = {
        stage: [(job if stage == "reindex" else request)(f"undo {stage}", "request")]
        for stage in UNDONE_BY_REQUEST
    }
    return {
        "name": name,
        "version": "1",
        **({"scope": scope} if scope else {}),
        "tenants": [{"id": tenant, "db": database_of(tenant), "refuses": "nothing"} for tenant in tenants],
        "retry": {"max_retries": 4, "delay": "100ms", "max_delay": "1s"},
        "stages": [
            {"name": stage, "steps": steps[stage], "rollback": undo.get(stage, [])}
            | ({"timeout": STAGE_SECONDS} if stage in SENT_BY else {})
            for stage in stages
        ],
    }


def idle(name: str, tenants: Sequence[str], duration: str = "1ms") -> Spec:
    """Returns a plan that only waits, and reaches no target."""
    stage = {"name": "idle", "steps": [{"type": "wait", "duration": duration}]}
    return {"name": name, "version": "1", "tenants": list(tenants), "stages": [stage]}


def wide(name: str, size: int) -> Spec:
    """Returns a plan whose second wave has `size` tenants and never opens."""
    waves = [{"name": "first", "size": 1}, {"name": "rest", "approve": True}]
    return {**idle(name, [f"{name}-{number}" for number in range(size + 1)], "2m"), "waves": waves}


def cached(name: str) -> Spec:
    """Returns a plan of three waves. It writes each tenant to the cache, in a hash named after the plan."""
    write = {
        "type": "redis_write",
        "connection": CACHE,
        "key": name,
        "field": "{{ tenant.id }}",
        "value": "1",
    }
    waves = [
        {"name": "first", "size": 2},
        {"name": "second", "size": 2, "approve": True},
        {"name": "third", "approve": True},
    ]
    return {
        "name": name,
        "version": "1",
        "tenants": [f"{name}-{number}" for number in range(6)],
        "max_failures": "100%",
        "on_failure": "keep",
        "waves": waves,
        "stages": [{"name": "cache", "steps": [write]}],
    }


def rollouts(seed: int, url: str, tenants: Sequence[str]) -> Iterator[Spec]:
    """Yields plans without end.

    Each rollout shares tenants with the one before, and together they cover the fleet. Any three in a row use
    all three `on_failure` policies.
    """
    rng, size = random.Random(f"plans {seed}"), min(len(tenants), max(20, len(tenants) // 16))
    for number in count():
        start = number * size * 2 // 3
        chosen = rng.sample([tenants[at % len(tenants)] for at in range(start, start + size)], size)
        spec = plan(f"rollout-{number}", url, rng.choice(SCOPES), chosen, list(EFFECTS))
        for tenant in rng.sample(spec["tenants"], max(2, size // 12)):
            tenant["refuses"] = rng.choice(
                [*(stage for stage in EFFECTS if stage != ACKED), "verify", "undo switch"]
            )
        spec |= {
            "max_concurrency": rng.randint(3, 6 + size // 8),
            "on_failure": ("rollback", "keep", "rollback_all")[number % 3],
            "max_failures": rng.choice(["5%", "30%", "50%"]),
            "on_conflict": rng.choice(["wait", "wait", "wait", "skip"]),
            "priority": rng.choice(["low", "normal", "normal", "high"]),
        }
        if number % 2:
            spec["max_concurrency_per"] = {"db": rng.randint(1, 1 + size // 50)}
        if number % 4 > 1:
            canary = {"name": "canary", "size": "20%", "bake": "500ms"}
            spec["waves"] = [canary, {"name": "rest", "approve": rng.random() < 0.5, "bake": "500ms"}]
        yield spec
        if number % 4 == 1:
            yield from _race(number, url, chosen[:10])


def _race(number: int, url: str, tenants: Sequence[str]) -> Iterator[Spec]:
    """Yields two versions of one plan. The newer is faster, and takes the tenants in reverse order."""
    lenient = {"on_failure": "rollback", "max_failures": "100%"}
    yield plan(RACING, url, None, tenants) | lenient | {"version": f"{number}-old", "max_concurrency": 1}
    yield plan(RACING, url, None, tenants[::-1]) | lenient | {"version": f"{number}-new", "priority": "high"}


def schedule(name: str, period: int, may_skip: bool, template: Spec) -> Spec:
    return {
        "name": name,
        "cron": f"*/{period} * * * * *",
        "overlap": "skip" if may_skip else "allow",
        "missed": "latest" if may_skip else "all",
        # These retries outlast a full Redis, which refuses the plan.
        "retry": {"max_retries": 10, "delay": "1s", "multiplier": 1},
        "plan": {**template, "version": "{{ firing.time }}"},
    }
