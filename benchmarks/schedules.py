"""What a beat's tick costs, and how soon firings go out, with few schedules stored and with many."""

import json
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from statistics import median, quantiles
from timeit import timeit
from typing import Any

import redis
from celery import Celery

from benchmarks.processes import beat, redis_server
from executor import Client
from executor.application.schedules.tick import tick
from executor.infrastructure.servers.store import open_store
from executor.settings import Settings
from executor.wiring.system import System

SIZES = (100, 100_000)
BURST = 1000
TICK = "an idle tick, µs"
_TICKS = 2000
_STEADY_SECONDS, _STEADY_EACH = 15, 20
_QUEUE = "bench"


def measure(rounds: int) -> list[list[dict[str, float]]]:
    """For each round, the figures of each size."""
    with ExitStack() as stack:
        urls = [stack.enter_context(redis_server()) for _ in SIZES]
        memory = [_fill(url, size) for url, size in zip(urls, SIZES, strict=True)]
        return [
            [
                {TICK: micros, **_firings(url), "Redis's memory, MB": used}
                for url, micros, used in zip(urls, _idle_ticks(urls), memory, strict=True)
            ]
            for _ in range(rounds)
        ]


def _fill(url: str, size: int) -> float:
    with Client(url) as client, redis.Redis.from_url(url) as server:
        for start in range(0, size, 10_000):
            client.schedules.add([_spec(f"idle-{n}", "0 0 0 1 1 2099") for n in range(start, size)[:10_000]])
        server.config_set("slowlog-log-slower-than", 500)
        server.config_set("slowlog-max-len", 100_000)
        return float(server.info("memory")["used_memory"] / 2**20)


def _firings(url: str) -> dict[str, float]:
    with Client(url) as client, redis.Redis.from_url(url, socket_timeout=60) as server:
        server.slowlog_reset()
        with beat(url):
            steady = _delays(client, server, "steady", _STEADY_SECONDS, _STEADY_EACH)
            burst = _delays(client, server, "burst", 1, BURST)
        longest = max((entry["duration"] for entry in server.slowlog_get(-1)), default=0)
        plain = _plain_sends(url)
        server.delete(_QUEUE)
        for fired in client.schedules.list(limit=len(steady) + BURST):
            client.schedules.delete(fired.id)
    return {
        "delay at P95, ms": quantiles(steady, n=20)[-1] * 1000,
        f"the last of {BURST:,} at once, ms": max(burst) * 1000,
        f"{BURST:,} plain send_task, ms": plain * 1000,
        "ratio of these two, %": max(burst) / plain * 100,
        "Redis's longest command, ms": longest / 1000,
    }


def _spec(name: str, cron: str) -> dict[str, Any]:
    return {"name": name, "cron": cron, "task": {"name": "bench.noop", "queue": _QUEUE}}


def _idle_ticks(urls: list[str]) -> list[float]:
    """On each server in turn, so that the machine's moods fall on all alike."""
    systems = [System(it, open_store(it)) for it in (Settings.load(redis_url=url) for url in urls)]
    times = [
        [timeit(partial(tick, it.ports, firing=True), number=1) for it in systems] for _ in range(_TICKS)
    ]
    for system in systems:
        system.close()
    return [median(side) * 1e6 for side in zip(*times, strict=True)]


def _delays(client: Client, server: redis.Redis, name: str, seconds: int, each: int) -> list[float]:
    """From each firing's time until a consumer has taken its message from the queue."""
    first = int(time.time()) + 8
    times = [datetime.fromtimestamp(first + n // each, UTC) for n in range(seconds * each)]
    client.schedules.add([_spec(f"{name}-{n}", f"{at:%S %M %H %d %m %Y}") for n, at in enumerate(times)])
    delays = []
    for _ in times:
        taken: Any = server.brpop([_QUEUE], 30)
        due = datetime.fromisoformat(json.loads(taken[1])["headers"]["scheduled_for"])
        delays.append(time.time() - due.timestamp())
    return delays


def _plain_sends(url: str) -> float:
    """What stock beat does for each entry that is due. It records nothing."""
    with Celery(broker=url, set_as_current=False) as app, app.producer_or_acquire() as producer:
        app.send_task("bench.noop", queue=_QUEUE, producer=producer)
        started = time.perf_counter()
        for _ in range(BURST):
            app.send_task("bench.noop", queue=_QUEUE, producer=producer)
        return time.perf_counter() - started
