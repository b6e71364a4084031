"""Decides which freezes a caller with limits may see, add and lift."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from executor.access.permissions import Permissions
from executor.domain.errors import Denied
from executor.domain.freeze import Freeze, is_within


def visible_freezes(permissions: Permissions, freezes: Iterable[Freeze]) -> Iterator[Freeze]:
    """Yields the freezes of every tenant, and the others with only the caller's own patterns."""
    for freeze in freezes:
        own = _own_patterns(permissions, freeze)
        if own or not freeze.tenants:
            yield replace(freeze, tenants=own)


def require_freeze(permissions: Permissions, freeze: Freeze) -> None:
    """Raises Denied if the freeze could stop a Task that is outside the caller's limits."""
    if not permissions.limited:
        return
    if permissions.tenants is None or permissions.queue_names is not None:
        raise Denied("A freeze covers every queue and account, so your limits rule it out.")
    if not freeze.tenants or _own_patterns(permissions, freeze) != freeze.tenants:
        allowed = ", ".join(permissions.tenants) or "none"
        raise Denied(f"Freeze {freeze.name} covers tenants outside your limits. Allowed: {allowed}.")


def _own_patterns(permissions: Permissions, freeze: Freeze) -> tuple[str, ...]:
    if not permissions.limited:
        return freeze.tenants
    # Under a limit on queues, even a tenant that the caller's patterns match may be someone else's.
    allowed = permissions.tenants or () if permissions.queue_names is None else ()
    return tuple(pattern for pattern in freeze.tenants if any(is_within(pattern, own) for own in allowed))
