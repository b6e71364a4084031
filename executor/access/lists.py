"""Lists what a caller may see. Each item comes with a cursor, which a later call can pass as `after`."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from executor.access import search
from executor.access.finder import Finder
from executor.domain.errors import BadInput, NotFound
from executor.domain.plan.hook_state import Hooks
from executor.domain.states import PlanStatus, TaskStatus
from executor.domain.task import position_of, task_id
from executor.domain.task.stages import undo_part
from executor.domain.values import nearest
from executor.engine.selection import Selection
from executor.ledger.connection import IndexEntry
from executor.status.outputs import describe_outputs
from executor.status.plans import shown_status
from executor.status.views import OutputView, PlanView, TaskView


def plans(
    finder: Finder, name: str | None = None, statuses: Iterable[str] = (), after: IndexEntry | None = None
) -> Iterator[tuple[IndexEntry, PlanView]]:
    """Yields plans, the newest first."""
    wanted = {_check_status(status, PlanStatus, "plan") for status in statuses}
    for entry in finder.engine.plans.newest(name, after):
        _, plan_id = entry
        with suppress(NotFound):  # The plan's retention has just ended.
            if not finder.has_plan(plan_id):
                continue
            if not wanted or finder.engine.plans.get(plan_id).plan.status in wanted:
                yield entry, finder.describe(Selection(plan_id, ()))


def tasks(
    finder: Finder,
    selection: Selection,
    status: str | None = None,
    code: str | None = None,
    stage: str | None = None,
    after: int | None = None,
    match: str | None = None,
) -> Iterator[tuple[int, TaskView]]:
    """Yields Tasks by wave, in the order of the plan's tenants.

    `code` and `stage` filter by failure. `match` is a part of the tenant's id, in any case.
    """
    engine, plan_id = finder.engine, selection.plan_id
    wanted = None if status is None else _check_status(status, TaskStatus, "Task")
    remaining = selection.positions[bisect_right(selection.positions, -1 if after is None else after) :]
    positions: Iterable[int] = remaining
    if match and match.strip():
        positions = search.positions(finder, replace(selection, positions=remaining), match.strip())
    if (wanted, code, stage) != (None, None, None):
        plan = engine.plans.get(plan_id).plan
        positions = (
            brief.position
            for brief in engine.tasks.briefs(plan_id, positions)
            if wanted in (None, shown_status(plan, brief.status, brief.wave, brief.held))
            and _has_cause(brief.cause, code, stage)
        )
    for task in finder.describe_tasks(engine.tasks.read(task_id(plan_id, at) for at in positions)):
        if wanted in (None, task.status):
            yield position_of(task.id), task


def task(finder: Finder, reference: str) -> TaskView:
    with suppress(NotFound):
        if (chosen := finder.select(reference)).named:
            for _, found in tasks(finder, chosen):
                return found
    raise NotFound(f"There is no Task {reference!r}.")


def task_id_in(finder: Finder, plan: str, tenant: str | None, stage: str | None) -> str:
    """Returns the id of the tenant's Task, or of the hook that `stage` names.

    A Task's id, or a plan of one tenant, needs no `tenant`.
    """
    chosen = finder.select(plan, None if tenant is None else [tenant])
    hooks = _hooks_in(finder, chosen)
    if hook := next((hook for hook in hooks.declared if stage in (hook, undo_part(hook))), None):
        if hook not in hooks.task_ids:
            raise NotFound(f"The `{hook}` of plan {chosen.plan_id} has not run.")
        return hooks.task_ids[hook]
    if len(chosen.positions) != 1:
        raise BadInput(f"Plan {chosen.plan_id} has a log for each tenant. Name the tenant.")
    return next(chosen.task_ids)


def _hooks_in(finder: Finder, selection: Selection) -> Hooks:
    """Returns the plan's hooks if the whole plan is selected, and the caller's limits hide none of it."""
    plan = finder.engine.plans.get(selection.plan_id).plan
    return plan.hooks if selection.whole and len(selection.positions) == plan.total else Hooks()


def outputs(
    finder: Finder, selection: Selection, step: str | None = None, after: tuple[int, str] | None = None
) -> Iterator[tuple[tuple[int, str], OutputView]]:
    """Yields outputs in the order of the plan's Tasks, and for each Task in the order of the steps' ids.

    Those of a whole plan's hooks come last.
    """
    plan_id, start = selection.plan_id, after or (-1, "")
    remaining = selection.positions[bisect_left(selection.positions, start[0]) :]
    hooks = sorted(map(position_of, _hooks_in(finder, selection).task_ids.values()))
    for output in describe_outputs(finder.engine, plan_id, remaining, hooks, step):
        if (cursor := (position_of(output.task_id), output.step)) > start:
            yield cursor, output


def _has_cause(cause: tuple[str, str] | None, code: str | None, stage: str | None) -> bool:
    its_code, its_stage = cause or (None, None)
    return (code is None or its_code == code.upper()) and (stage is None or its_stage == stage)


def _check_status(text: str, known: type[PlanStatus | TaskStatus], of: str) -> str:
    if text.upper() not in known.__members__:
        raise BadInput(f"{text!r} is not a {of}'s status; {nearest(text.upper(), known.__members__)}")
    return text.upper()
