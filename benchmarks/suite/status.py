"""Measures what `status` costs for a large plan and for a small one, and what its command costs."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from benchmarks import rollout, workload
from benchmarks.figures import Figures, interleave, median_millis, ratios, require, row, scaled, table, timed
from benchmarks.processes import EXECUTOR, redis_server, worker
from executor import Client, PlanStatus

ROUNDS = 21
_SMALL, _LARGE = 100, 100_000
# These libraries are the least that the command needs, so importing them is the floor of its time.
_IMPORTS = [sys.executable, "-c", "import redis, typer; from pydantic import BaseModel"]
_WALL = "wall time, ms"


def measure(rounds: int, scale: float) -> None:
    many = scaled(_LARGE, scale, least=2 * _SMALL)
    with _paused(_SMALL) as small, _paused(many) as large:
        calls = [partial(client.status, plan_id) for client, plan_id in (small, large)]
        of_small, of_large = zip(*(median_millis(*calls) for _ in range(rounds)), strict=True)
        sides: dict[str, Callable[[], Figures]] = {
            "executor status": partial(_command, *large),
            "importing its libraries": _imports,
        }
        # An untimed round fills the disk's cache.
        interleave(1, sides)
        commands = interleave(rounds, sides)
    print("`status` of a plan that is paused after its first tenants")
    row(f"{_SMALL:,} tenants, ms", of_small)
    row(f"{many:,} tenants, ms", of_large)
    row("large over small", ratios(of_large, of_small), target="1.2 or less")
    table(f"The command, for {many:,} tenants", commands)
    command, imports = commands.values()
    row("the command over the imports", ratios(command[_WALL], imports[_WALL]), target="1.2 or less")


@contextmanager
def _paused(count: int) -> Iterator[tuple[Client, str]]:
    """Yields a client and a plan's id. Each plan has its own Redis, so the small one's contains little."""
    # The rate keeps the small plan from ending before its pause.
    spec = workload.no_op_plan(count) | {"rate": "10/s"}
    with redis_server() as url, Client(url) as client:
        with worker("workers", EXECUTOR_REDIS_URL=url):
            plan_id = client.submit(spec).id
            rollout.let_complete(client, plan_id, 10)
            client.pause(plan_id, wait=True)
        plan = client.status(plan_id)
        require(plan.status is PlanStatus.PAUSED, f"the plan is {plan.status}")
        require(sum(plan.counts.values()) == count, "`status` does not count every Task")
        yield client, plan_id


def _command(client: Client, plan_id: str) -> Figures:
    command, environment = (
        [*EXECUTOR, "status", plan_id],
        os.environ | {"EXECUTOR_REDIS_URL": client.redis_url},
    )
    seconds, ended = timed(lambda: subprocess.run(command, env=environment, capture_output=True, text=True))
    require(PlanStatus.PAUSED in ended.stdout, f"the command printed: {ended.stdout}{ended.stderr}")
    return {_WALL: seconds * 1000}


def _imports() -> Figures:
    seconds, _ = timed(lambda: subprocess.run(_IMPORTS, capture_output=True, check=True))
    return {_WALL: seconds * 1000}
