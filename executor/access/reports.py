"""A plan's actions and its report, as one caller may see them."""

from collections.abc import Sequence
from dataclasses import replace

from executor.access.events import shared_plan_data
from executor.access.finder import Finder
from executor.domain.errors import BadInput
from executor.domain.plan import Plan
from executor.reports.action_log import ActionLog
from executor.reports.actions import describe_plan_event, describe_task_action, plan_events_to_tell
from executor.reports.build import build_report
from executor.reports.views import ActionView, ReportView


def plan_report(finder: Finder, plan: str) -> ReportView:
    selection = finder.select(plan)
    if not selection.whole:
        raise BadInput(f"{plan} is one Task, but a report is on a plan. Its plan is {selection.plan_id}.")
    record = finder.engine.plans.get(selection.plan_id)
    view, actions = finder.describe(selection, record), actions_on(finder, record.plan, selection.positions)
    return build_report(finder.engine, record, selection, view, actions)


def plan_actions(finder: Finder, plan_id: str) -> list[ActionView]:
    """Returns what people and Executor have done to the plan, oldest first.

    A process reads each part of a plan's history only once, so a page may call this at every refresh.
    """
    selection = finder.select(plan_id)
    return actions_on(finder, finder.engine.plans.get(selection.plan_id).plan, selection.positions)


def actions_on(finder: Finder, plan: Plan, positions: Sequence[int]) -> list[ActionView]:
    """Does the same for a plan that has been read already. `positions` are those of the caller's Tasks."""
    engine, visible = finder.engine, None if len(positions) == plan.total else set(positions)
    log = finder.memo.get((ActionLog, plan.id), lambda: ActionLog(engine.tasks.connection, plan.id))
    with log.up_to_date():
        events = plan_events_to_tell(log)
        on_tasks = [describe_task_action(engine, plan, done, visible) for done in log.task_actions.values()]
    if visible is not None:
        events = [
            replace(event, data=data)
            for event in events
            if (data := shared_plan_data(event.type, event.data)) is not None
        ]
    on_plan = [view for event in events for view in describe_plan_event(event)]
    return sorted([*on_plan, *filter(None, on_tasks)], key=lambda view: view.at)
