"""Measures what windows and freezes cost Redis: `python -m benchmarks.windows [TENANTS [WINDOWS]]`.

No worker runs. This process calls admission as a worker would, and SLOWLOG times each script. A window is
opened or closed by replacing its stored openings, so that nothing waits for a night.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from benchmarks.figures import require
from benchmarks.processes import connect, redis_server
from executor import Client
from executor.domain.window import Opening
from executor.engine.admit import admit
from executor.engine.upkeep.plan_advancer import advance_plans
from executor.ledger.closures import NEVER
from executor.ledger.queue_state import QueueState

_IDLE_ROUNDS = 100
# Shorter commands are left out of SLOWLOG, as it would otherwise list each one inside a script.
_SLOWLOG = ("--slowlog-log-slower-than", "200", "--slowlog-max-len", "100000")


def sleeping_plan(tenants: int, windows: int) -> dict[str, Any]:
    """Returns a plan whose windows are all closed for the next few hours."""
    first = datetime.now(UTC) + timedelta(hours=6)
    starts = [f"{first + timedelta(minutes=number):%H:%M}" for number in range(windows)]
    return {
        "name": "nightly",
        "version": "1",
        "tenants": [{"id": f"t{number}", "start": starts[number % windows]} for number in range(tenants)],
        "window": {"from": "{{ tenant.start }}", "to": f"{first + timedelta(hours=12):%H:%M}"},
        "stages": [{"name": "only", "steps": [{"type": "wait", "duration": 0}]}],
    }


class Trial:
    def __init__(self, url: str, client: Client, tenants: int, windows: int) -> None:
        self.redis, self.client, self.engine = connect(url), client, client._system.get().engine
        self.tenants, self.windows = tenants, windows
        with self.timed("submit"):
            self.plan_id = client.submit(sleeping_plan(tenants, windows)).id
        require(self.asleep() == tenants, "the tenants are not all asleep")

    def asleep(self) -> int:
        return self.engine.plans.get(self.plan_id).at(QueueState.ASLEEP)

    def settle(self) -> None:
        while admit(self.engine) == 0:
            pass

    def set_windows(self, *, open: bool) -> None:
        opening = Opening(0 if open else self.engine.plans.now() + 3_600_000, NEVER - 1)
        self.engine.plans.store_openings(self.plan_id, [[opening]] * self.windows, NEVER - 1)

    def idle_commands(self) -> float:
        """Returns the commands of one round of the two services that look at plans, with those in scripts."""
        self.redis.config_resetstat()
        for _ in range(_IDLE_ROUNDS):
            advance_plans(self.engine)
            admit(self.engine)
        stats: Any = self.redis.info("commandstats")
        return float(
            sum(figures["calls"] for name, figures in stats.items() if "config" not in name) / _IDLE_ROUNDS
        )

    @contextmanager
    def timed(self, what: str) -> Iterator[None]:
        self.redis.slowlog_reset()
        began = time.perf_counter()
        yield
        self.settle()
        seconds = time.perf_counter() - began
        logged: Any = self.redis.slowlog_get(-1)
        millis = [entry["duration"] / 1000 for entry in logged if entry["command"].startswith(b"EVAL")] or [0]
        scripts = f"median {statistics.median(millis):4.1f} ms, longest {max(millis):4.1f} ms"
        print(f"  {what:<34} {seconds:6.2f} s; scripts: {scripts}")

    def step(self, what: str, change: Callable[[], object], asleep: Callable[[int], bool]) -> None:
        with self.timed(what):
            change()
        require(asleep(self.asleep()), f"the wrong number of tenants is asleep after: {what}")

    def make_room(self) -> None:
        """Admission passes over Tasks only while it has a slot to fill."""
        slots = self.client.status(self.plan_id).max_concurrency
        self.client.update(self.plan_id, max_concurrency=slots + 1)
        self.redis.hset("executor:fleet", "capacity", "100")


def main(tenants: int = 100_000, windows: int = 30) -> None:
    for count in (100, tenants):
        print(f"{count:,} tenants in {windows} windows")
        with redis_server(*_SLOWLOG) as url, Client(url) as client:
            trial = Trial(url, client, count, min(windows, count))
            print(f"  {'commands in an idle round':<34} {trial.idle_commands():6.0f}")
            if count == tenants:
                _play(trial)


def _play(trial: Trial) -> None:
    freezes, most = trial.client.freezes, trial.tenants * 0.8

    def with_room(change: Callable[[], object]) -> Callable[[], object]:
        def both() -> None:
            change()
            trial.make_room()

        return both

    def status() -> object:
        return trial.client.status(trial.plan_id)

    def many(number: int) -> bool:
        return number > most

    def none(number: int) -> bool:
        return number == 0

    patterns = [*(f"*other-{number}*" for number in range(199)), "t*"]
    trial.step("status, asleep", status, many)
    trial.step("all windows open", lambda: trial.set_windows(open=True), none)
    trial.step("freeze of every tenant", with_room(lambda: freezes.add("all", reason="trial")), none)
    trial.step("lift it", lambda: freezes.lift("all"), none)
    trial.step(
        "freeze with 200 patterns",
        with_room(lambda: freezes.add("some", reason="trial", tenants=patterns)),
        many,
    )
    trial.step("lift it", lambda: freezes.lift("some"), none)
    freezes.add("one", reason="trial", tenants="t*")
    trial.step("first status under one pattern", status, none)
    freezes.lift("one")
    trial.step("all windows close", with_room(lambda: trial.set_windows(open=False)), many)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
