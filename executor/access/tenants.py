"""Describes one tenant to a caller: its versions, who holds it, and what each plan did to it."""

from collections.abc import Iterator, Sequence
from itertools import islice
from unicodedata import normalize

from executor.access import search
from executor.access.finder import Finder
from executor.access.versions import versions
from executor.domain.errors import NotFound
from executor.domain.events import Millis
from executor.domain.task import plan_id_of
from executor.domain.view import moment
from executor.ledger.connection import IndexEntry, chunks
from executor.ledger.tenants import KeptPlan, KeptTask
from executor.status.tenant_history import TenantHistoryView
from executor.status.views import TenantView

_SUGGESTED = 3


def history(
    finder: Finder, id: str, after: IndexEntry | None = None
) -> Iterator[tuple[IndexEntry, TenantHistoryView]]:
    """Yields what each kept plan has done to the tenant, the latest effect first, each with a cursor."""
    if not finder.permissions.has_tenant(id):
        return
    index = search.index_of(finder)
    tasks = {(at, task.id): task for at, task in index.effect_times(index.tasks(_spellings_of(id)))}
    cursors = sorted((cursor for cursor in tasks if after is None or cursor < after), reverse=True)
    for chunk in chunks(cursors, 60):
        plans = index.plans(tasks[cursor].plan_id for cursor in chunk)
        for cursor in chunk:
            task = tasks[cursor]
            if search.may_see(finder.permissions, task, plans.get(task.plan_id)):
                yield cursor, _describe_entry(finder, task, plans[task.plan_id], cursor[0])


def describe(finder: Finder, id: str, entries: Sequence[TenantHistoryView]) -> TenantView:
    """Describes the tenant with these entries of its history. Raises NotFound, which names similar ids."""
    records = [view for _, view in versions(finder, tenant=id)] if finder.permissions.has_tenant(id) else []
    if not (entries or records or any(search.visible_among(finder, [id]))):
        raise NotFound(f"No plan or version has the tenant {id!r}.{_suggestion(finder, id)}")
    ledger = finder.engine.tasks
    tasks = list(finder.describe_tasks(ledger.read(entry.task_id for entry in entries if not entry.archived)))
    # A live Task's status may depend on its plan's, as when the plan is paused.
    shown = {task.id: task.status for task in tasks}
    holder = next(iter(ledger.holders(_spellings_of(id)).values()), None)
    return TenantView(
        id=id,
        held_by=holder and plan_id_of(holder),
        tasks=tasks,
        versions=records,
        history=[
            entry.model_copy(update={"status": shown.get(entry.task_id, entry.status)}) for entry in entries
        ],
    )


def _spellings_of(id: str) -> list[str]:
    """Ids are stored in NFC, except in a plan of format 1."""
    return list({id, normalize("NFC", id)})


def _suggestion(finder: Finder, id: str) -> str:
    found = list(islice(search.tenants(finder, id.strip()), _SUGGESTED + 1)) if id.strip() else []
    if not found:
        return ""
    named = ", ".join(map(repr, found[:_SUGGESTED]))
    return f" Did you mean {named}{', or another that contains it' if found[_SUGGESTED:] else ''}?"


def _describe_entry(finder: Finder, task: KeptTask, kept: KeptPlan, at: Millis) -> TenantHistoryView:
    return TenantHistoryView(
        task_id=task.id,
        plan_id=task.plan_id,
        plan_name=kept.plan.name,
        version=kept.plan.change_version,
        status=task.status,
        skipped=task.counts_as("skipped"),
        superseded=task.counts_as("superseded"),
        dropped=task.counts_as("dropped"),
        leaves_effects=task.counts_as("not_undone"),
        at=moment(at or kept.plan.created_at),
        archived=kept.archive_file is not None,
        archive_file=None if finder.permissions.limited else kept.archive_file,
    )
