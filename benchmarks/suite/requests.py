"""Compares the time of a rollout of slow HTTP requests with the least time that its concurrency allows."""

import json
import math
import os
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks import rollout, workload
from benchmarks.figures import Figures, interleave, require, scaled, table, timed
from benchmarks.footprint import PEAK, peak_memory
from benchmarks.processes import EXECUTOR, redis_server, running
from benchmarks.slow_target import seen_by, slow_target
from executor import Client

ROUNDS = 3
_TENANTS, _CONCURRENCY = 1000, 200
_STAGES = ("prepare", "switch")
_REQUEST_SECONDS = 0.5
_START_UPS = 3
_TIMEOUT_SECONDS = 600
_SECONDS, _RATIO, _IN_FLIGHT = "seconds", "ratio to the ideal", "most requests in flight"
_SPAN = "first request to last answer, s"


def measure(rounds: int, scale: float) -> None:
    count = scaled(_TENANTS, scale)
    ideal = math.ceil(count / _CONCURRENCY) * len(_STAGES) * _REQUEST_SECONDS

    def judge(run: Callable[[dict[str, Any]], Figures]) -> Figures:
        with slow_target() as url:
            figures = run(_plan(count, url, _REQUEST_SECONDS))
            seen = seen_by(url)
        expected = [
            _path(_REQUEST_SECONDS, tenant, stage) for tenant in workload.tenants(count) for stage in _STAGES
        ]
        require(sorted(seen.answered_paths) == sorted(expected), "a request was missing or repeated")
        require(seen.most_in_flight <= _CONCURRENCY, "max_concurrency was exceeded")
        span = seen.last_answer_at - seen.first_request_at
        # A worker's time to stop varies, so subtracting a start-up can leave less than the requests took.
        ratio = max(figures[_SECONDS], span) / ideal
        return {_RATIO: ratio, **figures, _SPAN: span, _IN_FLIGHT: seen.most_in_flight}

    sides = {"worker": partial(judge, _on_worker), "command": partial(judge, _by_command)}
    worker, command = interleave(rounds, sides).values()
    print(f"Two requests of {_REQUEST_SECONDS} s for each of {count:,} tenants; the ideal is {ideal:.1f} s")
    full = {_IN_FLIGHT: str(_CONCURRENCY)}
    table("On a running worker", {"Executor": worker}, {_RATIO: "1.25 or less", PEAK: "under 400", **full})
    table("By `executor run`, less its start-up", {"Executor": command}, {_RATIO: "1.4 or less", **full})


def _path(seconds: float, tenant: str, stage: str) -> str:
    return f"/{seconds}/{tenant}/{stage}"


def _plan(count: int, url: str, seconds: float) -> dict[str, Any]:
    post = {"type": "http", "method": "POST"}
    stages = [
        {"name": stage, "steps": [post | {"url": url + _path(seconds, "{{ tenant.id }}", stage)}]}
        for stage in _STAGES
    ]
    return {
        "name": "requests",
        "version": "1",
        "max_concurrency": _CONCURRENCY,
        "tenants": workload.tenants(count),
        "stages": stages,
    }


def _on_worker(plan: dict[str, Any]) -> Figures:
    with (
        redis_server() as url,
        Client(url) as client,
        rollout.warm_worker(client) as worker,
        peak_memory(worker) as memory,
    ):
        seconds, _ = timed(lambda: rollout.roll_out(client, plan))
    return {_SECONDS: seconds, **memory}


def _by_command(plan: dict[str, Any]) -> Figures:
    """Times `executor run`, less its start-up.

    The start-up is the whole time of the same command on a plan of one tenant, whose requests are answered
    at once. So it covers the imports, and starting and stopping the command's own worker. The fastest
    of a few tries is taken, because a slow one would flatter the result.
    """
    with slow_target() as url:
        start_up = min(_run_command(_plan(1, url, 0))[_SECONDS] for _ in range(_START_UPS))
    figures = _run_command(plan)
    return figures | {_SECONDS: figures[_SECONDS] - start_up, "start-up, s": start_up}


def _run_command(plan: dict[str, Any]) -> Figures:
    """Runs the plan on a new Redis, which has no worker. The memory includes the command's own."""
    with (
        redis_server() as url,
        tempfile.NamedTemporaryFile("w", suffix=".json") as file,
        tempfile.TemporaryFile("w+") as log,
    ):
        json.dump(plan, file)
        file.flush()
        environment = os.environ | {"EXECUTOR_REDIS_URL": url}
        with (
            running([*EXECUTOR, "run", file.name], env=environment, stderr=log) as command,
            peak_memory(command) as memory,
        ):
            seconds, exit_code = timed(lambda: command.wait(_TIMEOUT_SECONDS))
        log.seek(0)
        require(exit_code == 0, f"`executor run` exited with {exit_code}:\n{log.read()}")
    return {_SECONDS: seconds, **memory}
