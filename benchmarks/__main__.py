"""Measures Executor beside its peers, and prints each figure beside its target."""

import argparse
import compileall
import multiprocessing
import os
import signal
import sys
import time
from importlib import import_module
from pathlib import Path

from benchmarks.processes import redis_server

_WORKLOADS = (
    "no-op",
    "write",
    "distance",
    "requests",
    "skewed",
    "sql",
    "durability",
    "large",
    "submit",
    "status",
    "versions",
    "latency",
    "recovery",
    "memory",
    "control",
    "renewal",
    "schedules",
)


def _measure(name: str, rounds: int | None, scale: float) -> None:
    # Turn SIGTERM into an exit that stops the workload's servers and workers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with redis_server() as url:
        # benchmarks.plain_celery reads this variable as it is imported.
        os.environ["EXECUTOR_REDIS_URL"] = url
        workload = import_module(f"benchmarks.suite.{name.replace('-', '_')}")
        rounds = rounds or workload.ROUNDS
        print(f"\n== {name}, {rounds} round{'s' * (rounds > 1)}", flush=True)
        workload.measure(rounds, scale)


def _succeeds(name: str, rounds: int | None, scale: float) -> bool:
    """Runs a workload in a process of its own, so that it inherits no other's heap or connections."""
    process = multiprocessing.get_context("fork").Process(target=_measure, args=(name, rounds, scale))
    started = time.monotonic()
    process.start()
    process.join()
    print(f"({name} took {time.monotonic() - started:.0f} s)", flush=True)
    return process.exitcode == 0


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=_WORKLOADS,
        default=_WORKLOADS,
        metavar="NAME",
        help="run only these workloads: %(choices)s",
    )
    parser.add_argument(
        "--rounds",
        type=int,
        metavar="N",
        help="repeat each workload N times; by default each has its own number",
    )
    parser.add_argument("--scale", type=float, default=1, metavar="F", help="multiply every size by this")
    options = parser.parse_args()
    if options.scale <= 0 or (options.rounds is not None and options.rounds < 1):
        parser.error("--rounds and --scale must be more than 0")
    print(f"{os.cpu_count()} cores; median (least to most) of interleaved rounds", flush=True)
    if options.scale != 1:
        print(f"Sizes are multiplied by {options.scale:g}. The targets are for the full sizes.", flush=True)
    # An installed package has its bytecode. With PYTHONDONTWRITEBYTECODE set, a checkout would never get it.
    for package in ("executor", "workers", "beat"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    started = time.monotonic()
    failed = [name for name in options.only if not _succeeds(name, options.rounds, options.scale)]
    print(f"\nAll took {(time.monotonic() - started) / 60:.1f} minutes")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


main()
