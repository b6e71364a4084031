"""Runs the Lua scripts of `redis_write` on the target's Redis."""

import math
import time
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from executor.domain.events import Millis
from executor.domain.outcomes import StepError
from executor.ledger.assembly import assemble
from executor.net.redis_url import REPLY_SECONDS
from executor.net.sentinel.replicas import replicated
from executor.steps.context import LeasedTask
from executor.steps.redis_write.record import Write
from executor.steps.targets import Targets

# A write must arrive this long before the client stops waiting for its reply. Otherwise it could take effect
# after the client has given up.
_MARGIN_SECONDS = 0.5
_FRESH_SECONDS = 1

# This limits a collection that is dumped for the journal, because Redis does nothing else meanwhile.
DUMPED_ENTRIES = 50_000


class Clock(NamedTuple):
    """A reading of the target's clock, and the monotonic time at which it arrived."""

    read: Millis
    arrived_at: float

    def now(self) -> float:
        """Returns the target's time. It errs early, so that a deadline is never later than it should be."""
        return self.read + (time.monotonic() - self.arrived_at) * 1000


@cache
def source(name: str) -> str:
    return assemble(f"steps/redis_write/{name}.lua").text


def run_fenced(
    name: str,
    targets: Targets,
    guard: LeasedTask,
    plan_id: str,
    write: Write,
    clock: Clock | None,
    *arguments: bytes | str,
) -> str | list[bytes]:
    """Runs a script with a deadline, so that it cannot take effect after the worker's lease has expired.

    A recent `clock` saves a round trip. Returns the script's answer, which is a word or a list.
    """
    key, marks = write.key, marks_key(targets, plan_id)
    with targets.redis(write.connection) as client, replicated(client, marks):
        pipeline = targets.pipelines[write.connection]
        if clock is None or time.monotonic() - clock.arrived_at > _FRESH_SECONDS:
            seconds, micros = pipeline.call("TIME")
            clock = Clock(int(seconds) * 1000 + int(micros) // 1000, time.monotonic())
        # The clock is read before the lease, so that a freeze between the two cannot move the deadline on.
        now = clock.now()
        reply_seconds = min(client.get_connection_kwargs()["socket_timeout"], REPLY_SECONDS)
        valid_for = min(guard.lease_left(), reply_seconds - _MARGIN_SECONDS)
        deadline = str(int(now + valid_for * 1000))
        answer: bytes | list[bytes] = pipeline.call(
            "EVAL", source(name), "2", key, marks, deadline, *arguments
        )
    if answer == b"late":
        guard.lease_left()
        raise StepError("Redis: the write arrived too late", transient=True, code="REDIS_UNAVAILABLE")
    return answer.decode() if isinstance(answer, bytes) else answer


def note_renewal(
    client: Any, targets: Targets, plan_id: str, keys: Sequence[str | bytes], ttl: float
) -> None:
    """Records that the plan itself has extended these keys, so that its undo does not blame someone else."""
    client.eval(source("renewed"), 1, marks_key(targets, plan_id), math.ceil(ttl * 1000), *keys)


def marks_key(targets: Targets, plan_id: str) -> str:
    return f"{targets.namespace}:plan:{plan_id}:marks"
