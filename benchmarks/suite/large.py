"""Measures one long rollout: its time a stage against a small one's, its events and its worker's memory."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from statistics import mean

import psutil

from benchmarks import cpu, footprint, rollout, workload
from benchmarks.figures import Figures, Samples, gather, ratios, require, row, scaled, table
from benchmarks.processes import connect, redis_server
from executor import Client, PlanView
from executor.engine.wait import Watcher

ROUNDS = 1
_SMALL, _LARGE = 1000, 50_000
# The number of small runs before the large run, and again after it.
_SMALL_RUNS = 2
_PARTS = 10
_EVENTS_A_SECOND = 3000
_TIME, _EVENTS, _EVENTS_A_STAGE = "time a stage, ms", "events a second", "events a stage"
_SLOWEST = "events a minute, in the slowest tenth"
_COMMANDS = "CPU a stage, ms: Redis's main thread alone"


def measure(rounds: int, scale: float) -> None:
    few, many = scaled(_SMALL, scale), scaled(_LARGE, scale, least=100)
    small, large, memory, slowdowns = [], [], [], []
    for _ in range(rounds):
        around = _small_runs(few)
        figures, sizes = _large_run(many)
        around += _small_runs(few)
        small += around
        large.append(figures)
        memory.append(sizes)
        slowdowns.append(
            {label: figures[label] / mean(run[label] for run in around) for label in (_TIME, cpu.TOTAL)}
        )

    sides = {f"{few:,} tenants": gather(small), f"{many:,} tenants": gather(large)}
    table("No-op stages", sides, {_SLOWEST: "10,000 or more"})
    row("time a stage, large over small", gather(slowdowns)[_TIME], target="1.1 or less")
    row("CPU a stage, large over small", gather(slowdowns)[cpu.TOTAL])
    table("Extrapolated from the large run's CPU", {"Executor": gather(map(_capacity, large))})
    _print_memory(gather(memory))


@contextmanager
def _fresh_deployment() -> Iterator[tuple[Client, psutil.Process]]:
    """Starts a new Redis and worker, so that a small plan does not pay for what the large one left."""
    with redis_server() as url, Client(url) as client, rollout.warm_worker(client) as worker:
        yield client, worker


def _small_runs(count: int) -> list[Figures]:
    with _fresh_deployment() as (client, worker):
        return [_run(client, worker, count) for _ in range(_SMALL_RUNS)]


def _large_run(count: int) -> tuple[Figures, Figures]:
    """Returns the run's figures, and the worker's memory after each tenth of the tenants."""
    memory: Figures = {}

    def note_memory(worker: psutil.Process, plan: PlanView) -> None:
        while rollout.completed(plan) >= (due := count * len(memory) // _PARTS) and len(memory) <= _PARTS:
            memory[f"after {due * workload.STAGES:,} stages"] = footprint.megabytes(worker)

    with _fresh_deployment() as (client, worker):
        figures = _run(client, worker, count, partial(note_memory, worker))
    require(len(memory) == _PARTS + 1 and all(memory.values()), "the worker's memory was not measured")
    return figures, memory


def _run(client: Client, worker: psutil.Process, count: int, watch: Watcher | None = None) -> Figures:
    """Times a rollout by its events, from the first stage's start.

    The fixed delay before that start would make a small plan look slow.
    """
    stages = count * workload.STAGES
    with (
        connect(client.redis_url) as server,
        cpu.cpu_per_stage([worker], cpu.process_of(server), stages) as used,
    ):
        before = cpu.command_seconds(server)
        plan = rollout.roll_out(client, workload.no_op_plan(count), watch)
        on_commands = cpu.command_seconds(server) - before
    types, times = Counter[str](), []
    for event in client.events(plan.id):
        types[event.type] += 1
        if types["TaskStageStarted"] and event.task_id:
            times.append(event.recorded_at.timestamp())
    require(types["TaskStageCompleted"] == stages, "the history lacks stages")
    seconds = times[-1] - times[0]
    marks = [bisect_left(times, times[0] + seconds * part / _PARTS) for part in range(_PARTS)]
    fewest = min(end - start for start, end in pairwise([*marks, len(times)]))
    return {
        _TIME: seconds * 1000 / stages,
        _EVENTS: len(times) / seconds,
        _SLOWEST: fewest / (seconds / _PARTS) * 60,
        _EVENTS_A_STAGE: len(times) / stages,
        **used,
        _COMMANDS: on_commands * 1000 / stages,
    }


def _capacity(run: Figures) -> Figures:
    """Extrapolates the run. Assumes that CPU grows with the rate until Redis's main thread fills a core."""
    worker = (run[cpu.MAIN] + run[cpu.POOL]) / 1000 / run[_EVENTS_A_STAGE]
    store = run[cpu.STORE] / 1000 / run[_EVENTS_A_STAGE]
    most_stages = 1000 / run[_COMMANDS]
    return {
        f"workers' cores for {_EVENTS_A_SECOND:,} events a second": worker * _EVENTS_A_SECOND,
        f"Redis's cores for {_EVENTS_A_SECOND:,} events a second": store * _EVENTS_A_SECOND,
        "one Redis tops out at, events a second": most_stages * run[_EVENTS_A_STAGE],
        "one Redis tops out at, stages a second": most_stages,
    }


def _print_memory(memory: Samples) -> None:
    table("The memory of all the worker's processes (PSS) in the large run, MB", {"Executor": memory})
    # Growth is measured after the first tenth, during which threads start and caches fill.
    _, early, *_, late = memory.values()
    row("at the end over after the first tenth", ratios(late, early), target="flat")
