"""Chooses a command's exit code. Users' scripts depend on these codes."""

from enum import IntEnum

from executor.domain.errors import BadInput, ExecutorError, Refused, Unreachable
from executor.domain.hook import Hook
from executor.domain.plan import Counts, count_ended
from executor.domain.request import Action
from executor.domain.states import PlanStatus, TaskStatus
from executor.status.views import PlanView


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    PARTIAL = 3
    TIMED_OUT = 4
    NEEDS_PERSON = 5
    REFUSED = 6
    UNREACHABLE = 7
    INTERRUPTED = 130


EXIT_CODES_HELP = (
    "Exit codes: 0 success, 1 failure, 2 bad input, 3 partial success, 4 timed out, 5 needs a person, "
    "6 refused, 7 Redis unavailable, 130 interrupted."
)

_STATUS_WANTED: dict[Action | None, PlanStatus] = {
    Action.CANCEL: PlanStatus.CANCELLED,
    Action.ROLLBACK: PlanStatus.ROLLED_BACK,
}


def exit_for_plan(plan: PlanView, goal: Action | None = None) -> Exit:
    """Returns the exit code of a command that has waited for the outcome of `goal`.

    Without a `goal`, the plan was meant to complete. If the command chose some Tasks, only those are judged.
    """
    if plan.chosen is not None and not _has_failed_at_its_end(plan, goal):
        all_chosen_ended = count_ended(plan.chosen) == sum(plan.chosen.values())
        if plan.status.ended or all_chosen_ended:
            return _unless_effects_remain(exit_for_tasks(plan.chosen, goal), plan.chosen_not_undone, goal)
    if goal is Action.PAUSE and (plan.status.ended or plan.needs_person):
        return Exit.DONE
    if not plan.status.ended:
        return Exit.NEEDS_PERSON if plan.needs_person else Exit.TIMED_OUT
    if plan.status is _STATUS_WANTED.get(goal, PlanStatus.COMPLETED):
        return _unless_effects_remain(Exit.DONE, plan.leaves_effects, goal)
    return Exit.PARTIAL if plan.status is PlanStatus.PARTIAL_FAILED else Exit.FAILED


def _has_failed_at_its_end(plan: PlanView, goal: Action | None) -> bool:
    """Tells whether a hook that follows the chosen Tasks has failed. `after` does not follow a stop."""
    following = (Hook.FINALLY,) if goal in _STATUS_WANTED else (Hook.AFTER, Hook.FINALLY)
    failed = any(hook.name in following and hook.status is TaskStatus.FAILED for hook in plan.hooks)
    return failed and plan.status is PlanStatus.FAILED


def _unless_effects_remain(code: Exit, not_undone: int, goal: Action | None) -> Exit:
    if code is Exit.DONE and goal in (Action.ROLLBACK, Action.CANCEL) and not_undone:
        return Exit.PARTIAL
    return code


def exit_for_tasks(counts: Counts, goal: Action | None = None) -> Exit:
    match goal:
        case Action.PAUSE:
            return Exit.DONE
        case Action.CANCEL:
            return Exit.DONE if TaskStatus.CANCELLED in counts else Exit.FAILED
        case Action.ROLLBACK:
            untouched = {TaskStatus.CANCELLED, TaskStatus.VALIDATION_FAILED}
            return Exit.DONE if counts.keys() <= {TaskStatus.ROLLED_BACK, *untouched} else Exit.FAILED
    if counts.keys() <= {TaskStatus.COMPLETED}:
        return Exit.DONE
    return Exit.PARTIAL if TaskStatus.COMPLETED in counts else Exit.FAILED


def exit_for_error(error: ExecutorError) -> Exit:
    codes = {BadInput: Exit.BAD_INPUT, Refused: Exit.REFUSED, Unreachable: Exit.UNREACHABLE}
    return next((code for kind, code in codes.items() if isinstance(error, kind)), Exit.FAILED)
