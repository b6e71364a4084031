"""Finds the plans through which a name is verified. After a catch-up, several have brought its version."""

from collections import defaultdict
from dataclasses import dataclass, field
from unicodedata import normalize

from executor.access import versions
from executor.access.finder import Finder
from executor.domain.errors import NotFound
from executor.domain.states import TaskStatus
from executor.engine.selection import Selection
from executor.verify.views import VerifiedTenantView, VerifyResult
from executor.versions.record import VersionState
from executor.versions.store import RecordFilter
from executor.versions.views import VersionView


@dataclass
class Coverage:
    newest_plan_id: str
    selections: list[Selection] = field(default_factory=list)
    # The tenants that have the version, but cannot be verified through any plan.
    unknown: list[VerifiedTenantView] = field(default_factory=list)
    # How many tenants of the newest plan are left out.
    not_completed: int = 0

    @property
    def total(self) -> int:
        return sum(len(selection.positions) for selection in self.selections) + len(self.unknown)

    def add_unknown(self, tenant: str, why: str) -> None:
        row = {"tenant": tenant, "result": VerifyResult.UNKNOWN, "detail": why, "id": tenant}
        self.unknown.append(VerifiedTenantView.model_validate(row))


def coverage_of(finder: Finder, reference: str, tenants: list[str] | None) -> Coverage | None:
    """Returns None if the reference is not a name, or if its newest plan covers all there is to verify."""
    newest = finder.select(reference)
    plan = finder.engine.plans.get(newest.plan_id).plan
    if plan.name != reference or not newest.whole:
        return None
    named = None if tenants is None else {normalize("NFC", str(tenant)) for tenant in tenants}
    briefs = list(finder.engine.tasks.briefs(plan.id, newest.positions))
    completed = {brief.tenant for brief in briefs if brief.status is TaskStatus.COMPLETED}
    coverage, by_plan, elsewhere = Coverage(plan.id), defaultdict[str, list[str]](list), set[str]()
    for _, row in versions.versions(finder, plan.name, RecordFilter(plan.change_version)):
        if named is not None and row.tenant not in named:
            continue
        if row.state is VersionState.CURRENT and row.plan_id and row.plan_id != plan.id:
            by_plan[row.plan_id].append(row.tenant)
        elif row.tenant not in completed:
            coverage.add_unknown(row.tenant, _why_no_plan(row))
        else:
            continue
        elsewhere.add(row.tenant)
    if not elsewhere:
        return None

    if named is None:
        rest = [brief for brief in briefs if brief.tenant not in elsewhere]
        positions = [brief.position for brief in rest if brief.tenant in completed]
        coverage.not_completed = len(rest) - len(positions)
        coverage.selections += [Selection(plan.id, positions, named=True)] if positions else []
    elif others := sorted(named - elsewhere):
        coverage.selections.append(finder.select(reference, others))
    for plan_id, own in by_plan.items():
        try:
            coverage.selections.append(finder.select(plan_id, own))
        except NotFound:
            fate = "is archived" if finder.engine.plans.archived_to(plan_id) else "is no longer kept"
            for tenant in own:
                coverage.add_unknown(tenant, f"plan {plan_id}, which gave it this version, {fate}")
    return coverage


def _why_no_plan(row: VersionView) -> str:
    if row.state is VersionState.CHANGING:
        return f"plan {row.unfinished_plan_id} is changing the tenant"
    if row.state is VersionState.PARTIAL:
        return f"plan {row.unfinished_plan_id} has left the tenant half-changed"
    return (
        "its Task has not completed" if row.plan_id else "a person recorded its version, and no plan has run"
    )
