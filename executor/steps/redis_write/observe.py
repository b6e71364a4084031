"""Calls observe.lua, which reads a key's type and expiries before a write."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from executor.domain.events import Millis
from executor.steps.redis_write.scripts import source


@dataclass(frozen=True)
class Observation:
    now: Millis
    # As Redis's TYPE gives it: "none" if there is no key.
    kind: str
    # When the key expires: a time, -1 for never, or -2 if there is no key.
    expiry: int
    # When each hash field expires, for the fields that do.
    field_expiries: dict[str, Millis]
    # Whether the value that the write would replace is too large to journal.
    too_large: bool


def observe(client: Any, key: str, holds: str, fields: Sequence[str]) -> Observation:
    """`holds` is as in `Write`, and `fields` are the hash fields that are to be written."""
    now, kind, expiry, expiries, too_large = client.eval(source("observe"), 1, key, holds, *fields)
    # Before Redis 7.4, `expiries` is empty.
    field_expiries = {name: time for name, time in zip(fields, expiries, strict=False) if time >= 0}
    return Observation(now, kind.decode(), expiry, field_expiries, bool(too_large))
