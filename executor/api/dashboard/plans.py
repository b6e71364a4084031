"""The pages that list plans and show one plan."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from fastapi import Request, Response

from executor.access import lists
from executor.access.finder import Finder
from executor.access.reports import actions_on
from executor.api.callers import Viewer
from executor.api.dashboard.approval import changes_of, coming_wave, is_to_decide, last_findings
from executor.api.dashboard.buttons import buttons_of, buttons_of_waves
from executor.api.dashboard.gate_chart import charts_of
from executor.api.dashboard.outline import outline_of
from executor.api.dashboard.pages import is_refresh, redirect, render, url
from executor.api.dashboard.tenant_map import TenantMap
from executor.api.dashboard.words import plan_ids_in
from executor.api.paging import SCORE_AND_ID, decode_cursor, page
from executor.api.routing import pooled_router
from executor.domain.errors import Denied
from executor.domain.plan import Plan
from executor.domain.schedule.execution import schedule_id_of
from executor.domain.schedule.state import Schedule
from executor.domain.states import PlanStatus
from executor.engine.selection import find_wave
from executor.status.plan_state import is_left_to_a_person
from executor.status.views import BlockerView, PlanView

router = pooled_router()

_ACTIONS_SHOWN = 20


class _Filter(NamedTuple):
    # Only the plans with these statuses are described, which is the costly part.
    statuses: Sequence[PlanStatus]
    shows: Callable[[PlanView], bool] = lambda plan: True


_FAILED = [PlanStatus.FAILED, PlanStatus.PARTIAL_FAILED]
_UNDER_WAY = [status for status in PlanStatus if not status.ended]
_FILTERS = {
    "all": _Filter([]),
    "needs a person": _Filter([*_UNDER_WAY, *_FAILED, PlanStatus.CANCELLED], is_left_to_a_person),
    "under way": _Filter(_UNDER_WAY),
    "failed": _Filter(_FAILED, lambda plan: plan.state.failed),
    "completed": _Filter([PlanStatus.COMPLETED]),
    "rolled back or cancelled": _Filter(
        [*_FAILED, PlanStatus.ROLLED_BACK, PlanStatus.CANCELLED], lambda plan: not plan.state.failed
    ),
}


@router.get("/")
def plans(caller: Viewer, request: Request, show: str = "all", cursor: str | None = None) -> Response:
    show = show if show in _FILTERS else "all"
    statuses, shows = _FILTERS[show]
    listed = lists.plans(caller.finder, None, statuses, decode_cursor(cursor, SCORE_AND_ID))
    found = page(((entry, view) for entry, view in listed if shows(view)), 25)
    return render(request, "plans", page=found, cursor=cursor, show=show, filters=list(_FILTERS))


@router.get("/plans/{id}")
def plan(caller: Viewer, request: Request, id: str, sheet: int = 0, history: str = "") -> Response:
    finder = caller.finder
    chosen = finder.select(id)
    if chosen.plan_id != id:  # A name would come to mean a newer plan while the page is open.
        return redirect(request, f"/plans/{chosen.plan_id}")
    record = finder.engine.plans.get(id)
    view, state = finder.describe(chosen, record), record.plan
    tenants = TenantMap.of(finder.engine, state, chosen.positions, sheet)
    groups = [] if is_refresh(request) else list(tenants.groups(url(request, "/tasks/")))
    # A caller who sees only part of the plan is not shown the request: its reason may name other tenants.
    last_request = None if view.partial else state.directive or state.pause
    coming = coming_wave(record) if is_to_decide(view) else None
    outline = [] if view.partial else outline_of(finder.engine.plans.definition(id))
    actions = actions_on(finder, state, chosen.positions)
    earlier = 0 if history == "all" else max(len(actions) - _ACTIONS_SHOWN, 0)
    return render(
        request,
        "plan",
        plan=view,
        buttons=buttons_of(view),
        wave_buttons=buttons_of_waves(view, record),
        charts=list(charts_of(finder, view)),
        map=tenants,
        groups=groups,
        last_request=last_request,
        links=links_to_plans(finder, request, view.blockers),
        awaited=list(filter(finder.has_plan, record.closures.awaited)),
        schedule=_schedule_of(finder, state),
        findings={} if view.partial else last_findings(finder.engine, state),
        coming=None if coming is None else state.waves[coming],
        changes=None if coming is None or is_refresh(request) else changes_of(caller, record, coming),
        outline=None if is_refresh(request) else list(outline),
        actions=actions[earlier:],
        earlier_actions=earlier,
    )


def links_to_plans(finder: Finder, request: Request, blockers: Iterable[BlockerView]) -> dict[str, str]:
    """Returns the address of each plan that the blockers name, if the caller may see it."""
    return {id: url(request, f"/plans/{id}") for id in plan_ids_in(blockers) if finder.has_plan(id)}


def _schedule_of(finder: Finder, plan: Plan) -> Schedule | None:
    """Returns the schedule that submitted the plan, if it still exists and the caller may see it."""
    if not (plan.key and finder.engine.plans.definition(plan.id).firing):
        return None
    # A scheduled plan's idempotency key is `schedule:` and the id of its execution.
    id = schedule_id_of(plan.key.rpartition(":")[2])
    return next(iter(finder.engine.schedules.read([id]).schedules), None)


@router.get("/plans/{id}/changes")
def changes(caller: Viewer, request: Request, id: str, wave: str | None = None) -> Response:
    finder = caller.finder
    chosen = finder.select(id)
    record = finder.engine.plans.get(chosen.plan_id)
    if (view := finder.describe(chosen, record)).partial:
        raise Denied(f"Plan {view.id} has Tasks outside your limits, and its changes may tell of them.")
    index = (coming_wave(record) or 0) if wave is None else find_wave(record.plan, wave)
    outline = list(outline_of(finder.engine.plans.definition(view.id)))
    return render(request, "changes", plan=view, changes=changes_of(caller, record, index), outline=outline)
