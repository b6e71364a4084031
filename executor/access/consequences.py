"""Says what an action would do, within a caller's limits."""

from collections.abc import Mapping
from functools import partial

from executor.access.finder import Finder
from executor.domain.errors import Changed, Denied, Refused
from executor.domain.request import POLICY, Action, Request
from executor.engine.actions import check_settings
from executor.engine.consequences import consequences_of
from executor.engine.selection import Selection
from executor.status.consequences import Consequences, Dependent


def preview(
    finder: Finder,
    selection: Selection,
    action: Action,
    *,
    force: bool = False,
    terminate: bool = False,
    from_start: bool = False,
    settings: Mapping[str, object] | None = None,
    leave_out: bool = False,
) -> Consequences:
    """Changes nothing. `selection` comes from `select_to_control`, or from the caller's dead letters."""
    if action is Action.RETRY:
        finder.require_may_retry(selection.plan_id)
    engine = finder.engine
    request = Request(action, POLICY, engine.plans.now(), None, force, terminate, from_start)
    sees_all = selection.whole or not (finder.permissions.limited and finder.describe(selection).partial)
    values = check_settings(settings or {})
    return consequences_of(
        engine,
        selection,
        request,
        values,
        leave_out=leave_out,
        sees_whole_plan=sees_all,
        within_limits=partial(_within_limits, finder),
    )


def _within_limits(finder: Finder, dependents: list[Dependent]) -> list[Dependent]:
    return [
        other if finder.has_whole_plan(other.plan_id) else other.model_copy(update={"tenants": None})
        for other in dependents
        if finder.has_plan(other.plan_id) and finder.has_plan(other.waits_for)
    ]


def require_as_shown(
    finder: Finder,
    selection: Selection,
    request: Request,
    stamp: str | None,
    settings: Mapping[str, object] | None = None,
) -> None:
    """Raises Changed if the request no longer applies, or would do more than a preview with `stamp` said."""
    if stamp is None:
        return
    try:
        now = preview(
            finder,
            selection,
            request.action,
            force=request.force,
            terminate=request.terminate,
            from_start=request.from_start,
            settings=settings,
        )
    except Denied:
        raise
    except Refused as refusal:
        raise Changed(f"Nothing was done, because the plan has changed. {refusal}") from None
    if not now.is_within(str(stamp)):
        said = " ".join([*now.lines, *now.warnings])
        raise Changed(f"Nothing was done, because the plan is not as it was shown. Now: {said}")
