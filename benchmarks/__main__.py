"""Runs each workload on Executor and on plain Celery in turn, and prints the ratios."""

import argparse
import os
import time
from collections.abc import Callable, Collection
from functools import partial
from secrets import token_hex
from statistics import median
from typing import Any

from benchmarks import control, renewal, schedules, workload
from benchmarks.processes import redis_server, worker
from executor import Client

_WORKER_PROCESSES = 4
_WARM_UP_TENANTS = 30
_WORKLOADS = ("no-op", "skewed", "control", "renewal", "schedules")


def _timed(app: str, pool: str, warm_up: Callable[[], None], work: Callable[[], None]) -> float:
    with worker(app, pool, _WORKER_PROCESSES):
        warm_up()
        started = time.perf_counter()
        work()
        return time.perf_counter() - started


def _spread(values: list[float], digits: int = 2) -> str:
    return f"{median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def _measure(client: Client, fleet: workload.Fleet, rounds: int, only: Collection[str]) -> None:
    # It reads its broker's address from the environment as it is imported.
    from benchmarks import plain_celery

    def roll_out(plan: dict[str, Any]) -> None:
        ended = client.wait(client.submit(plan).id, timeout=300)
        if ended.status != "COMPLETED":
            raise RuntimeError(f"the plan is {ended.status}: {ended.failures}")

    def pair(
        pool: str, ours: Callable[[], None], theirs: Callable[[], None]
    ) -> tuple[list[float], list[float]]:
        warm_ours = partial(roll_out, workload.no_op_plan(_WARM_UP_TENANTS))
        warm_theirs = partial(plain_celery.run_no_ops, workload.tenants(_WARM_UP_TENANTS))
        times = [
            (
                _timed("workers", pool, warm_ours, ours),
                _timed(plain_celery.__name__, pool, warm_theirs, theirs),
            )
            for _ in range(rounds)
        ]
        return [seconds for seconds, _ in times], [seconds for _, seconds in times]

    print(f"{os.cpu_count()} cores; median (least to most) of {rounds} interleaved rounds", flush=True)
    count = workload.NO_OP_TENANTS
    for pool in ("prefork", "threads") if "no-op" in only else ():
        ours, theirs = pair(
            pool,
            partial(roll_out, workload.no_op_plan(count)),
            partial(plain_celery.run_no_ops, workload.tenants(count)),
        )
        print(f"No-op stages a second, {pool}")
        for name, times in (("Executor", ours), ("plain Celery", theirs)):
            print(f"  {name:<13}", _spread([count * workload.NO_OP_STAGES / seconds for seconds in times], 0))
        print("  ratio        ", _spread([b / a for a, b in zip(ours, theirs, strict=True)]), flush=True)

    if "skewed" in only:
        ours, theirs = pair(
            "prefork",
            lambda: roll_out(workload.skewed_plan(token_hex(4), fleet.url)),
            lambda: plain_celery.run_skewed(
                workload.tenants(workload.SKEWED_TENANTS), token_hex(4), fleet.url
            ),
        )
        ideal = workload.ideal_seconds()
        print(f"Skewed rollout, prefork; the ideal is {ideal:.1f} s")
        for name, times in (("Executor", ours), ("plain Celery", theirs)):
            print(f"  {name:<13} {_spread(times, 1)} s, {_spread([it / ideal for it in times])} of the ideal")


def _measure_control(client: Client, rounds: int) -> None:
    with worker("workers", "prefork", _WORKER_PROCESSES):
        results = [[control.measure(client, size) for size in control.SIZES] for _ in range(rounds)]
    print("Control, prefork, in plans of", " and of ".join(f"{size:,}" for size in control.SIZES), "tenants")
    _print_sides(results)


def _measure_renewal(url: str, rounds: int) -> None:
    results = [[renewal.measure(url, side) for side in renewal.SIDES] for _ in range(rounds)]
    print(
        f"Renewal of {len(renewal.KEYS):,} keys every {renewal.INTERVAL} s, by",
        " and by ".join(renewal.SIDES),
    )
    _print_sides(results)


def _measure_schedules(rounds: int) -> None:
    results = schedules.measure(rounds)
    print("One beat, with", " and with ".join(f"{size:,}" for size in schedules.SIZES), "schedules stored")
    _print_sides(results)
    print(
        "  ratio of idle ticks",
        _spread([many[schedules.TICK] / few[schedules.TICK] for few, many in results]),
    )


def _print_sides(results: list[list[dict[str, float]]]) -> None:
    for name in results[0][0]:
        sides = ([result[name] for result in side] for side in zip(*results, strict=True))
        print(f"  {name:<30}", *(f"{_spread(side, 1):<28}" for side in sides))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=_WORKLOADS)
    arguments = parser.parse_args()
    only = [arguments.only] if arguments.only else _WORKLOADS
    with redis_server() as url, workload.Fleet(url) as fleet:
        os.environ["EXECUTOR_REDIS_URL"] = url
        with Client() as client:
            _measure(client, fleet, arguments.rounds, only)
            if "control" in only:
                _measure_control(client, arguments.rounds)
        if "renewal" in only:
            _measure_renewal(url, arguments.rounds)
    if "schedules" in only:
        _measure_schedules(arguments.rounds)


main()
