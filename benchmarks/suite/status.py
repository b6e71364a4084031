"""Measures what `status` costs for a large plan and for a small one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from statistics import median

from benchmarks import rollout, workload
from benchmarks.figures import ratios, require, row, scaled, timed
from benchmarks.processes import redis_server, worker
from executor import Client, PlanStatus

ROUNDS = 5
_SMALL, _LARGE = 100, 100_000
_CALLS = 300


def measure(rounds: int, scale: float) -> None:
    many = scaled(_LARGE, scale, least=2 * _SMALL)
    with _paused(_SMALL) as small, _paused(many) as large:
        of_small, of_large = zip(*(_median_millis(small, large) for _ in range(rounds)), strict=True)
    print("`status` of a plan that is paused after its first tenants")
    row(f"{_SMALL:,} tenants, ms", of_small)
    row(f"{many:,} tenants, ms", of_large)
    row("large over small", ratios(of_large, of_small), target="1.2 or less")


@contextmanager
def _paused(count: int) -> Iterator[Callable[[], object]]:
    """Yields the call to time. Each plan has its own Redis, so the small plan's Redis contains little."""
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
        yield partial(client.status, plan_id)


def _median_millis(*calls: Callable[[], object]) -> list[float]:
    times = [[timed(call)[0] for call in calls] for _ in range(_CALLS)]
    return [median(side) * 1000 for side in zip(*times, strict=True)]
