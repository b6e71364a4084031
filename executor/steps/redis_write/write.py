"""Calls write.lua, which makes a write if the key is still as it was read."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from executor.steps.context import RunContext
from executor.steps.redis_write.record import Write
from executor.steps.redis_write.scripts import Clock, run_fenced
from executor.steps.targets import Targets


class WriteResult(NamedTuple):
    """If nothing was written and no command was denied, then the key has changed since it was read."""

    written: bool
    # A command that the write or its undo needs, and that the Redis user may not run.
    denied_command: str | None = None


def write_if_unchanged(
    targets: Targets, context: RunContext, seen: Write, clock: Clock, command: Sequence[str], ttl_millis: int
) -> WriteResult:
    """Runs `command`, which is given without its key. A `ttl_millis` of 0 sets no TTL."""
    described = {
        "id": seen.id,
        "mark": seen.mark,
        "receipt": seen.receipt,
        "holds": seen.holds,
        "kind": seen.kind,
        "expiry": seen.expiry,
        "ttl": str(ttl_millis) if ttl_millis else False,
        "undoable": not context.guard.undoing,
        "parts": [{"name": name, "expiry": seen.field_expiries.get(name, False)} for name in seen.after],
    }
    arguments: list[bytes | str] = [
        json.dumps(described),
        *map(seen.fingerprint, seen.found.values()),
        *command,
    ]
    answer = str(run_fenced("write", targets, context.guard, context.plan.id, seen, clock, *arguments))
    if answer.startswith("lacks "):
        return WriteResult(written=False, denied_command=answer.removeprefix("lacks "))
    return WriteResult(written=answer == "ok")
