"""Measures the cost of a beat's tick, and the delay of firings, with few schedules and with many."""

import json
import os
import time
from datetime import UTC, datetime
from functools import partial
from statistics import median, quantiles
from timeit import timeit
from typing import Any

import redis
from celery import Celery

from benchmarks.figures import Figures, interleave, ratios, require, row, scaled, table
from benchmarks.processes import beat, redis_server
from executor import Client
from executor.client.system import System
from executor.local.store import open_store
from executor.schedules.tick import tick
from executor.settings import Settings

ROUNDS = 1
_FEW, _MANY, _BURST = 100, 20_000, 1000
_TICKS, _TICK_ROUNDS = 400, 5
_STEADY_SECONDS, _STEADY_EACH = 5, 20
# This is far below the real rate of adding schedules, so all are stored before the first is due.
_ADDED_A_SECOND = 200
_QUEUE = "bench"


def measure(rounds: int, scale: float) -> None:
    with redis_server() as other:
        sizes = {os.environ["EXECUTOR_REDIS_URL"]: _FEW, other: scaled(_MANY, scale, least=2 * _FEW)}
        memory = [[_fill(url, size)] for url, size in sizes.items()]
        few, many = zip(*(_idle_ticks(list(sizes)) for _ in range(_TICK_ROUNDS)), strict=True)
        sides = {f"{size:,} stored": partial(_firings, url, scale) for url, size in sizes.items()}
        table("Schedules, on one beat", interleave(rounds, sides))
    row("Redis's memory, MB", *memory)
    row("an idle tick, µs", few, many)
    row("ratio of the idle ticks", ratios(many, few))


def _fill(url: str, size: int) -> float:
    with Client(url) as client, redis.Redis.from_url(url) as server:
        for start in range(0, size, 10_000):
            client.schedules.add([_spec(f"idle-{n}", "0 0 0 1 1 2099") for n in range(start, size)[:10_000]])
        server.config_set("slowlog-log-slower-than", 500)
        server.config_set("slowlog-max-len", 100_000)
        return float(server.info("memory")["used_memory"] / 2**20)


def _firings(url: str, scale: float) -> Figures:
    seconds, at_once = scaled(_STEADY_SECONDS, scale, least=2), scaled(_BURST, scale)
    with Client(url) as client, redis.Redis.from_url(url, socket_timeout=60) as server:
        server.slowlog_reset()
        with beat(url):
            # Fire once first, so that the beat's start-up is not counted as a delay.
            _delays(client, server, "warm-up", 1, 1)
            steady = _delays(client, server, "steady", seconds, _STEADY_EACH)
            burst = _delays(client, server, "burst", 1, at_once)
        longest = max((entry["duration"] for entry in server.slowlog_get(-1)), default=0)
        plain = _plain_sends(url, at_once)
        server.delete(_QUEUE)
        for fired in client.schedules.list(limit=1 + len(steady) + at_once):
            client.schedules.delete(fired.id)
    return {
        "delay at P95, ms": quantiles(steady, n=20)[-1] * 1000,
        f"the last of {at_once:,} at once, ms": max(burst) * 1000,
        f"{at_once:,} plain send_task, ms": plain * 1000,
        "ratio of these two, %": max(burst) / plain * 100,
        "Redis's longest command, ms": longest / 1000,
    }


def _spec(name: str, cron: str) -> dict[str, Any]:
    return {"name": name, "cron": cron, "task": {"name": "bench.noop", "queue": _QUEUE}}


def _idle_ticks(urls: list[str]) -> list[float]:
    """Returns each server's median idle tick in µs. The servers take turns, so noise affects all alike."""
    all_settings = [Settings.load(redis_url=url) for url in urls]
    systems = [System(settings, open_store(settings)) for settings in all_settings]
    times = [
        [timeit(partial(tick, system.engine, firing=True), number=1) for system in systems]
        for _ in range(_TICKS)
    ]
    for system in systems:
        system.close()
    return [median(side) * 1e6 for side in zip(*times, strict=True)]


def _delays(client: Client, server: redis.Redis, name: str, seconds: int, each: int) -> list[float]:
    """Returns the seconds from each firing's due time until its message was taken from the queue."""
    first = int(time.time()) + 3 + seconds * each // _ADDED_A_SECOND
    times = [datetime.fromtimestamp(first + n // each, UTC) for n in range(seconds * each)]
    client.schedules.add([_spec(f"{name}-{n}", f"{at:%S %M %H %d %m %Y}") for n, at in enumerate(times)])
    require(time.time() < first, "the schedules were stored too late to be timed")
    delays = []
    for _ in times:
        taken: Any = server.brpop([_QUEUE], 30)
        due = datetime.fromisoformat(json.loads(taken[1])["headers"]["scheduled_for"])
        delays.append(time.time() - due.timestamp())
    return delays


def _plain_sends(url: str, count: int) -> float:
    """Times `count` calls of `send_task`, which is what Celery's own beat does. It records nothing."""
    with Celery(broker=url, set_as_current=False) as app, app.producer_or_acquire() as producer:
        app.send_task("bench.noop", queue=_QUEUE, producer=producer)
        started = time.perf_counter()
        for _ in range(count):
            app.send_task("bench.noop", queue=_QUEUE, producer=producer)
        return time.perf_counter() - started
