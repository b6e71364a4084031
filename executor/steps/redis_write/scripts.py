"""Runs the Lua scripts of `redis_write` on the target's Redis."""

import math
from collections.abc import Sequence
from typing import Any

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

# This limits a collection that is dumped for the journal, because Redis does nothing else meanwhile.
DUMPED_ENTRIES = 50_000


def source(name: str) -> str:
    return assemble(f"steps/redis_write/{name}.lua").text


def run_fenced(
    name: str, targets: Targets, guard: LeasedTask, plan_id: str, write: Write, *arguments: object
) -> str | list[bytes]:
    """Runs a script with a deadline, so that it cannot take effect after the worker's lease has expired.

    Returns the script's answer, which is a word or a list.
    """
    key, marks = write.key, marks_key(targets, plan_id)
    with targets.redis(write.connection) as client, replicated(client, marks):
        seconds, micros = client.time()
        reply_seconds = min(client.get_connection_kwargs()["socket_timeout"], REPLY_SECONDS)
        valid_for = min(guard.lease_left(), reply_seconds - _MARGIN_SECONDS)
        deadline = (seconds + micros / 1e6 + valid_for) * 1000
        answer: bytes | list[bytes] = client.eval(source(name), 2, key, marks, int(deadline), *arguments)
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
