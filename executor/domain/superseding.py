"""Decides when one plan's change to a tenant blocks another plan's start, retry or undo.

A subject is something that a step acts on. It is stored as a digest, because its name may contain a secret.

In each rule, `own` is the Task that wants to act, and `other` is another plan's Task on the same tenant.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

from executor.domain.hook import Hook
from executor.domain.spec import NO_SCOPE

Subject = str
_KEY = "k"


def key_subject(connection: str | None, key: str, field: str | None = None) -> Subject:
    """Returns the subject for a Redis key, or for one of its fields or members."""
    return _KEY + _digest(connection, key) + ("" if field is None else f".{_digest(field)}")


def other_subject(kind: str, name: str) -> Subject:
    """Returns the subject for a URL, a Celery task or a custom step type."""
    return f"o{_digest(kind, name)}"


def keys_among(subjects: Iterable[Subject]) -> set[Subject]:
    """Returns the subjects that are Redis keys, fields or members."""
    return {subject for subject in subjects if subject.startswith(_KEY)}


@dataclass(frozen=True)
class PlanIdentity:
    name: str
    version: str
    scope: str
    # The plan's position in the order of submission.
    order: int
    # The plan names of which it requires a version.
    requires: frozenset[str] = frozenset()


@dataclass(frozen=True)
class TenantChange:
    """What one Task has done, or is about to do, to its tenant."""

    task_id: str
    plan: PlanIdentity
    # What the Task acts on. None if the record of that has been lost.
    subjects: frozenset[Subject] | None
    # When the Task first and last acted, on the same counter as `PlanIdentity.order`. If it never acted,
    # `last` is when it ended.
    first: int | None = None
    last: int | None = None
    # When a person last gave the Task work again, on that counter too.
    reopened: int | None = None


def bars_start(other: TenantChange, own: TenantChange) -> bool:
    """A Task may not start after a change by a plan that was submitted later and replaces its own."""
    return other.plan.order > own.plan.order and _replaces(other, own) and not _is_required(other, own)


def bars_retry(other: TenantChange, own: TenantChange) -> bool:
    """A retry is blocked as a start is, and also by any related change since the Task last acted."""
    if own.first is None and _is_required(other, own):
        return False
    return bars_start(other, own) or may_supersede(other, own)


def bars_forced_retry(other: TenantChange, own: TenantChange) -> bool:
    """A forced retry overrides only the changes that had been made when it was asked for."""
    return _acted_after(other, own.reopened) and bars_start(other, own)


def bars_undo(other: TenantChange, own: TenantChange) -> bool:
    """An undo is blocked by any related change since the Task first acted, even before a forced retry."""
    return _acted_after(other, own.first or own.last) and _related(other, own)


def may_supersede(other: TenantChange, own: TenantChange) -> bool:
    """A Task's change need not hold after a related change since the Task last acted."""
    return _acted_after(other, own.last) and _related(other, own)


def supersedes(other: TenantChange, own: TenantChange) -> bool:
    """A later change replaces a Task's own if the plans share more than a URL, a database or the like."""
    return may_supersede(other, own) and (_replaces(other, own) or other.plan.name == own.plan.name)


def matters_to_hook(hook: Hook, other: TenantChange, own: TenantChange) -> bool:
    """Tells whether the rules above apply to a plan's hook and another plan's.

    Unrelated plans often share a URL or a flag in `before`, such as that of a snapshot or a maintenance mode.
    """
    if other.plan.order == own.plan.order:
        return False
    return _same_change(other.plan, own.plan) or (hook is Hook.AFTER and _share_a_key(other, own))


def _is_required(other: TenantChange, own: TenantChange) -> bool:
    """The order of these two plans is up to `requires`, whichever was submitted first."""
    return other.plan.name in own.plan.requires


def _acted_after(other: TenantChange, moment: int | None) -> bool:
    return moment is not None and (other.last or 0) > moment


def _replaces(other: TenantChange, own: TenantChange) -> bool:
    """Tells whether the plans certainly change the same thing."""
    return _same_change(other.plan, own.plan) or _share_a_key(other, own)


def _same_change(theirs: PlanIdentity, ours: PlanIdentity) -> bool:
    new_version = theirs.name == ours.name and theirs.version != ours.version
    return new_version or (theirs.scope == ours.scope and ours.scope != NO_SCOPE)


def _related(other: TenantChange, own: TenantChange) -> bool:
    """Tells whether the plans may change the same thing."""
    if _replaces(other, own):
        return True
    # By giving two different scopes, the authors say that a shared name, URL, Celery task or step type means
    # nothing.
    if NO_SCOPE not in (other.plan.scope, own.plan.scope):
        return False
    if other.subjects is None or own.subjects is None:
        return True
    return other.plan.name == own.plan.name or not other.subjects.isdisjoint(own.subjects)


def _share_a_key(other: TenantChange, own: TenantChange) -> bool:
    """Tells whether both write the same key or field. A whole key overlaps each of its fields."""
    theirs, ours = keys_among(other.subjects or ()), keys_among(own.subjects or ())
    return bool(theirs & ours or theirs & _without_fields(ours) or ours & _without_fields(theirs))


def _without_fields(keys: set[Subject]) -> set[Subject]:
    return {key.partition(".")[0] for key in keys}


def _digest(*parts: str | None) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:14]
