"""A plan's actions, as one caller may see them."""

from dataclasses import replace

from executor.access.events import shared_plan_data
from executor.access.finder import Finder
from executor.reports.action_log import ActionLog
from executor.reports.actions import describe_plan_event, describe_task_action, plan_events_to_tell
from executor.reports.views import ActionView


def plan_actions(finder: Finder, plan_id: str) -> list[ActionView]:
    """Returns what people and Executor have done to the plan, oldest first.

    A process reads each part of a plan's history only once, so a page may call this at every refresh.
    """
    engine, selection = finder.engine, finder.select(plan_id)
    plan = engine.plans.get(selection.plan_id).plan
    visible = None if len(selection.positions) == plan.total else set(selection.positions)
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
