"""Lists and counts the tenants' versions that a caller may see."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from unicodedata import normalize

from executor.access.finder import Finder
from executor.access.permissions import Permissions
from executor.domain.errors import BadInput, Denied, NotFound, Refused
from executor.domain.values import nearest
from executor.versions.record import Record, VersionState
from executor.versions.store import Group, RecordFilter
from executor.versions.views import SpreadView, VersionView


def versions(
    finder: Finder,
    name: str | None = None,
    wanted: RecordFilter | None = None,
    tenant: str | None = None,
    after: tuple[str, str] = ("", ""),
) -> Iterator[tuple[tuple[str, str], VersionView]]:
    """Yields records by name and then by tenant, each with a cursor for `after`."""
    store, wanted = finder.engine.versions, wanted or RecordFilter()
    names = [found for found in _names(finder, name) if found >= after[0]]
    if tenant is None:
        records = (
            (found, id, record)
            for found in names
            for id, record in store.walk(
                found, wanted, after[1] if found == after[0] else "", finder.permissions.has_tenant
            )
        )
    else:
        id = normalize("NFC", tenant)
        records = ((found, id, record) for found, record in store.of_tenant(id, names).items())
    for found, id, record in records:
        if (found, id) > after and wanted.admits(record) and is_visible(finder.permissions, id, record):
            yield (found, id), VersionView.of(id, found, record)


def only_behind(finder: Finder, name: str | None, wanted: RecordFilter) -> RecordFilter:
    """Narrows a filter to the tenants that are not current at the name's latest version."""
    if name is None:
        raise BadInput("Give the plan name for which to list the tenants that are behind.")
    return replace(wanted, behind=next((spread.latest for spread in spreads(finder, name)), None))


def spreads(finder: Finder, name: str | None = None, after: str = "") -> Iterator[SpreadView]:
    """Yields each name's counts. Only for a caller with limits does that read the records."""
    store = finder.engine.versions
    for found in (found for found in _names(finder, name) if found > after):
        if finder.permissions.limited:
            counts = Counter(Group(record.version, record.state) for record in _visible(finder, found))
        else:
            counts = store.counts(found)
        if counts:
            yield SpreadView.of(found, counts, store.order(found))


def require_may_write(permissions: Permissions, tenants: Sequence[str] | None) -> None:
    """Raises Denied unless the caller's limits cover these tenants in every plan. None is every tenant."""
    if permissions.queue_names is not None or permissions.account is not None:
        raise Denied("A tenant's versions hold for all queues and accounts, so your limits rule this out.")
    if tenants is None and permissions.limited:
        raise Denied("Under a limit on tenants, name the tenants.")
    permissions.require_tenants(tenants or ())


def forget(finder: Finder, tenants: Sequence[str] | None, name: str | None) -> int:
    """Deletes the tenants' records, or a name's, or those of both. Returns how many there were."""
    if tenants is None and name is None:
        raise BadInput("Name the tenants to forget, or a plan name.")
    require_may_write(finder.permissions, tenants)
    store, doomed = finder.engine.versions, dict[str, list[str]]()
    for found in _names(finder, name):
        for tenant, record in (
            store.walk(found, RecordFilter()) if tenants is None else store.read(found, tenants)
        ):
            if record.state is VersionState.CHANGING:
                raise Refused(f"Plan {record.shown[-1].plan_id} is changing {tenant}. Nothing was forgotten.")
            doomed.setdefault(found, []).append(tenant)
    known = {tenant for listed in doomed.values() for tenant in listed}
    if unknown := [tenant for tenant in tenants or () if tenant not in known]:
        of = "" if name is None else f" of {name}"
        raise NotFound(f"Tenant {unknown[0]!r} has no version{of}. Nothing was forgotten.")
    store.mark_forgotten(name, tenants)
    for found in doomed if name is None else [name]:
        store.delete(found, doomed.get(found, []))
    return sum(map(len, doomed.values()))


def _names(finder: Finder, name: str | None) -> list[str]:
    """Returns all the names that have records, or just `name`. Raises NotFound if nothing has that name."""
    names = finder.engine.versions.names()
    if name is None:
        return names
    is_limited = finder.permissions.limited
    if name in names and (not is_limited or any(_visible(finder, name))):
        return [name]
    if any(finder.has_plan(plan_id) for _, plan_id in finder.engine.plans.newest(name)):
        return []
    hint = "" if is_limited else f"; {nearest(name, names)}"
    raise NotFound(f"No tenant has a version of {name!r}{hint}")


def _visible(finder: Finder, name: str) -> Iterator[Record]:
    permissions = finder.permissions
    records = finder.engine.versions.walk(name, RecordFilter(), only=permissions.has_tenant)
    return (record for tenant, record in records if is_visible(permissions, tenant, record))


def is_visible(permissions: Permissions, tenant: str, record: Record) -> bool:
    if permissions.on_tasks:
        return all(permissions.has_task(tenant, entry.queue_name) for entry in record.shown)
    return permissions.account is None or all(
        entry.submitter == permissions.account for entry in record.shown
    )
