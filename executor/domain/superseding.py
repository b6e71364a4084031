"""When one plan's change to a tenant stands in the way of another plan.

A subject is a thing that a step acts on, as a digest: its name may hold a secret.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

from executor.domain.spec import NO_SCOPE

Subject = str
_KEY = "k"


def key_subject(connection: str | None, key: str, field: str | None = None) -> Subject:
    """A Redis key, or one of its fields or members."""
    return _KEY + _digest(connection, key) + ("" if field is None else f".{_digest(field)}")


def other_subject(kind: str, name: str) -> Subject:
    """A URL, a Celery task or a custom step type."""
    return f"o{_digest(kind, name)}"


def keys_among(subjects: Iterable[Subject]) -> set[Subject]:
    return {subject for subject in subjects if subject.startswith(_KEY)}


@dataclass(frozen=True)
class PlanIdentity:
    name: str
    version: str
    scope: str
    # It rises with each plan that is submitted.
    order: int


@dataclass(frozen=True)
class TenantChange:
    """What one Task has done, or is about to do, to its tenant."""

    task_id: str
    plan: PlanIdentity
    # None if their record has been lost.
    subjects: frozenset[Subject] | None
    # When it first and last acted, on the same count as `order`. If it never did, `last` is its end.
    first: int | None = None
    last: int | None = None
    # When a person last gave it work again, on that count too.
    reopened: int | None = None


def bars_start(other: TenantChange, own: TenantChange) -> bool:
    """The other is of a plan that was submitted later, and that replaces this one."""
    return other.plan.order > own.plan.order and _replaces(other, own)


def bars_retry(other: TenantChange, own: TenantChange) -> bool:
    return bars_start(other, own) or (_acted_after(other, own.last) and _related(other, own))


def bars_forced_retry(other: TenantChange, own: TenantChange) -> bool:
    """Force overrides only the changes that had been made when it was asked for."""
    return _acted_after(other, own.reopened) and bars_start(other, own)


def bars_undo(other: TenantChange, own: TenantChange) -> bool:
    """An undo reaches back to the Task's first change, even past a forced retry."""
    return _acted_after(other, own.first or own.last) and _related(other, own)


def _acted_after(other: TenantChange, moment: int | None) -> bool:
    return moment is not None and (other.last or 0) > moment


def _replaces(other: TenantChange, own: TenantChange) -> bool:
    theirs, ours = other.plan, own.plan
    new_version = theirs.name == ours.name and theirs.version != ours.version
    same_scope = theirs.scope == ours.scope and ours.scope != NO_SCOPE
    return new_version or same_scope or _share_a_key(other, own)


def _related(other: TenantChange, own: TenantChange) -> bool:
    if _replaces(other, own):
        return True
    # Two different scopes say that a shared name, URL, Celery task or step type means nothing.
    if NO_SCOPE not in (other.plan.scope, own.plan.scope):
        return False
    if other.subjects is None or own.subjects is None:
        return True
    return other.plan.name == own.plan.name or not other.subjects.isdisjoint(own.subjects)


def _share_a_key(other: TenantChange, own: TenantChange) -> bool:
    """A write to a whole key meets a write to any of its fields."""
    theirs, ours = keys_among(other.subjects or ()), keys_among(own.subjects or ())
    return bool(theirs & ours or theirs & _without_fields(ours) or ours & _without_fields(theirs))


def _without_fields(keys: set[Subject]) -> set[Subject]:
    return {key.partition(".")[0] for key in keys}


def _digest(*parts: str | None) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:14]
