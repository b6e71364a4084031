"""Calls observe.lua, which reads a key's type and expiries before a write."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from executor.domain.events import Millis
from executor.steps.pipeline import SharedPipeline
from executor.steps.redis_write.scripts import Clock, source


@dataclass(frozen=True)
class Observation:
    clock: Clock
    # As Redis's TYPE gives it: "none" if there is no key.
    kind: str
    # When the key expires: a time, -1 for never, or -2 if there is no key.
    expiry: int
    # When each hash field expires, for the fields that do.
    field_expiries: dict[str, Millis]
    # Whether the value that the write would replace is too large to journal.
    too_large: bool
    # The values that the write would replace, if they were small enough to come along.
    values: list[bytes | None] | None


def observe(pipeline: SharedPipeline, key: str, holds: str, fields: Sequence[str]) -> Observation:
    """`holds` is as in `Write`, and `fields` are the hash fields that are to be written."""
    answer = pipeline.call("EVAL", source("observe"), "1", key, holds, *fields)
    now, kind, expiry, expiries, too_large, *values = answer
    # Before Redis 7.4, `expiries` is empty.
    field_expiries = {name: at for name, at in zip(fields, expiries, strict=False) if at >= 0}
    return Observation(
        Clock(now, time.monotonic()),
        kind.decode(),
        expiry,
        field_expiries,
        bool(too_large),
        values[0] if values else None,
    )
