"""Finds the tenants and plan names that contain a text, among those that a caller may see."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from executor.access.finder import Finder
from executor.access.permissions import Permissions
from executor.access.versions import is_visible
from executor.domain import limits
from executor.domain.task import position_of
from executor.engine.selection import Selection
from executor.ledger.connection import chunks
from executor.ledger.tenants import KeptPlan, KeptTask, TenantIndex, fold

# Older plans' names are found only if some tenant has a version of them.
_PLANS_SEARCHED = 2000
# Up to this many tenants are looked up one by one. For more, it is faster to read through the plan.
_MOST_LOOKED_UP = 1000


def tenants(finder: Finder, text: str) -> Iterator[str]:
    """Yields the tenants whose ids contain the text in any case, the closest matches first."""
    return visible_among(finder, _closest_first(_containing(finder, text), text))


def plan_names(finder: Finder, text: str) -> Iterator[tuple[str, str]]:
    """Yields each plan name that contains the text in any case, with the id of its newest plan."""
    wanted = fold(text)
    names = index_of(finder).plan_names(_PLANS_SEARCHED).union(finder.engine.versions.names())
    for name in _closest_first((name for name in names if wanted in fold(name)), text):
        own = (plan_id for _, plan_id in finder.engine.plans.newest(name) if finder.has_plan(plan_id))
        yield from ((name, plan_id) for plan_id in islice(own, 1))


def positions(finder: Finder, selection: Selection, text: str) -> Iterator[int]:
    """Yields, in order, the positions of the selected Tasks whose tenants contain the text in any case."""
    tasks, plan_id, wanted = finder.engine.tasks, selection.plan_id, fold(text)
    if len(selection.positions) > _MOST_LOOKED_UP:
        found = list(islice(_containing(finder, text), _MOST_LOOKED_UP + 1))
        if len(found) <= _MOST_LOOKED_UP:
            theirs = set(map(position_of, tasks.find(plan_id, found).values()))
            return iter(sorted(theirs.intersection(selection.positions)))
    briefs = tasks.briefs(plan_id, selection.positions)
    return (brief.position for brief in briefs if wanted in fold(brief.tenant))


def count_known(finder: Finder) -> int:
    """Counts the tenants that the caller knows of. Only for a caller with limits does that read their ids."""
    if not finder.permissions.limited:
        return index_of(finder).count()
    return sum(1 for _ in _known_among(finder, _containing(finder, "")))


def without_record(finder: Finder, name: str, after: str = "") -> Iterator[str]:
    """Yields the known tenants for which the caller sees no record of the name, in the order of their ids."""
    for chunk in chunks(sorted(tenant for tenant in _containing(finder, "") if tenant > after), 1000):
        recorded = _with_record(finder, name, chunk)
        yield from _known_among(finder, (tenant for tenant in chunk if tenant not in recorded))


def visible_among(finder: Finder, candidates: Iterable[str]) -> Iterator[str]:
    """Yields those of the tenants that have a Task or a version which the caller may see."""
    for chunk in chunks(filter(finder.permissions.has_tenant, candidates)):
        unseen = set(chunk) - _with_task(finder, chunk)
        for name in finder.engine.versions.names() if unseen else ():
            unseen -= _with_record(finder, name, unseen)
        yield from (tenant for tenant in chunk if tenant not in unseen)


def may_see(permissions: Permissions, task: KeptTask, kept: KeptPlan | None) -> bool:
    """Decides as `Finder.has_task` does, and also for the Task of an archived plan."""
    if kept is None:
        return False
    if not permissions.on_tasks:
        return permissions.account in (None, kept.plan.submitter)
    if task.queue_name is None:
        return permissions.queue_names is None and permissions.has_tenant(task.tenant)
    return permissions.has_task(task.tenant, task.queue_name)


def index_of(finder: Finder) -> TenantIndex:
    return TenantIndex(finder.engine.tasks.connection)


def _containing(finder: Finder, text: str) -> Iterator[str]:
    found = index_of(finder).containing(text) if len(text) <= limits.NAME_LENGTH else ()
    return filter(finder.permissions.has_tenant, found)


def _closest_first(texts: Iterable[str], text: str) -> list[str]:
    wanted = fold(text)
    return sorted(sorted(texts), key=lambda found: (not fold(found).startswith(wanted), len(found)))


def _known_among(finder: Finder, candidates: Iterable[str]) -> Iterable[str]:
    """A limit on queues or on the account cannot be judged from an id, so it takes a look at the Tasks."""
    permissions = finder.permissions
    ids_decide = permissions.queue_names is None and (permissions.on_tasks or permissions.account is None)
    return candidates if ids_decide else visible_among(finder, candidates)


def _with_record(finder: Finder, name: str, candidates: Iterable[str]) -> set[str]:
    records = finder.engine.versions.read(name, list(candidates))
    return {tenant for tenant, record in records if is_visible(finder.permissions, tenant, record)}


def _with_task(finder: Finder, candidates: Sequence[str]) -> set[str]:
    """A tenant may have thousands of Tasks, and its first usually decides. So each round reads more."""
    index, found, start = index_of(finder), set[str](), 0
    while candidates and (tasks := list(index.tasks(candidates, start, most=start + 1))):
        plans = index.plans(task.plan_id for task in tasks)
        found |= {task.tenant for task in tasks if may_see(finder.permissions, task, plans.get(task.plan_id))}
        candidates, start = list({task.tenant for task in tasks} - found), 2 * start + 1
    return found
