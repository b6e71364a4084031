"""Adds and lifts freezes. Each is stored before it returns, and needs no worker."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from executor.domain.errors import NotFound, Refused
from executor.domain.events import Event, EventType, Millis
from executor.domain.freeze import Freeze
from executor.ledger.connection import Connection
from executor.windows.freeze_store import delete_freeze, store_freeze


def add_freeze(connection: Connection, freeze: Freeze) -> Freeze:
    """Stores the freeze. If the same one exists already, returns that."""
    event = _event(EventType.FREEZE_ADDED, freeze, freeze.created_at, freeze.created_by, freeze.reason)
    stored = store_freeze(connection, freeze, event)
    if _terms(stored, freeze.created_at) != _terms(freeze, freeze.created_at):
        raise Refused(
            f"There is a freeze {freeze.name!r} already, with other terms. Choose another name, or first: "
            f"executor freeze lift {shlex.quote(freeze.name)}"
        )
    return stored


def find_freeze(freezes: Sequence[Freeze], name: str) -> Freeze:
    for freeze in freezes:
        if freeze.name == name.strip():
            return freeze
    raise NotFound(f"There is no freeze {name!r}. It may have ended, or have been lifted.")


def lift_freeze(connection: Connection, freeze: Freeze, by: str, reason: str | None) -> Freeze:
    """Deletes the freeze, and returns it as having ended now."""
    now = connection.now()
    delete_freeze(connection, freeze, _event(EventType.FREEZE_LIFTED, freeze, now, by, reason))
    return replace(freeze, ends=now)


def _terms(freeze: Freeze, now: Millis) -> object:
    return freeze.reason, max(freeze.starts, now), freeze.ends, set(freeze.tenants), freeze.scope


def _event(type: EventType, freeze: Freeze, at: Millis, by: str, reason: str | None) -> Event:
    terms = {
        "since": freeze.starts,
        "until": freeze.ends,
        "tenants": list(freeze.tenants),
        "scope": freeze.scope,
    }
    return Event(type, at, {"freeze_id": freeze.id, "name": freeze.name, "by": by, "reason": reason, **terms})
