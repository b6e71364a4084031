"""Exit codes. Users script against them."""

from enum import IntEnum

from executor.application.views import PlanView
from executor.domain.errors import BadInput, ExecutorError, Refused, Unreachable
from executor.domain.states import PlanStatus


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


def exit_for_plan(plan: PlanView) -> Exit:
    """For a command that has waited."""
    if plan.status.ended:
        return {PlanStatus.COMPLETED: Exit.DONE, PlanStatus.PARTIAL_FAILED: Exit.PARTIAL}.get(
            plan.status, Exit.FAILED
        )
    return Exit.NEEDS_PERSON if plan.needs_person else Exit.TIMED_OUT


def exit_for_error(error: ExecutorError) -> Exit:
    codes = {BadInput: Exit.BAD_INPUT, Refused: Exit.REFUSED, Unreachable: Exit.UNREACHABLE}
    return next((code for kind, code in codes.items() if isinstance(error, kind)), Exit.FAILED)
