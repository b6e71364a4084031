"""What a plan goes on to do with no further action by a person, if no more tenants or gates fail."""

from dataclasses import dataclass

from executor.domain.plan.lifecycle import unproved
from executor.domain.plan.state import Plan
from executor.domain.plan.tally import Tally
from executor.domain.states import TaskStatus


@dataclass(frozen=True)
class Outlook:
    goes_on: bool = False
    # How many waves will be open for tenants to start in, and the index of the one that then awaits approval.
    opened: int = 0
    awaits: int | None = None
    # Whether every tenant will have completed.
    completes: bool = False


def outlook(plan: Plan, tally: Tally) -> Outlook:
    if not plan.goes_forward or plan.stop_reason(tally) or plan.held_by_gate or plan.hooks.ending:
        return Outlook()
    opened, awaits = plan.opened, None
    # A Task that was paused by name keeps the waves after its own closed.
    while tally.unended(plan.all_waves[opened:]) and not tally.held(range(opened)):
        if _needs_approval(plan, tally, opened):
            awaits = opened
            break
        opened += 1
    counts = tally.counts(range(opened))
    going = tally.unended(range(opened)) - tally.held(range(opened)) - counts[TaskStatus.ROLLING_BACK]
    return Outlook(
        goes_on=True,
        opened=opened,
        awaits=awaits,
        completes=counts[TaskStatus.COMPLETED] + going == plan.total,
    )


def _needs_approval(plan: Plan, tally: Tally, index: int) -> bool:
    if plan.approved == index:
        return False
    if plan.waves[index].approve or plan.awaiting:
        return True
    follows_an_ended_wave = index > 0 and tally.unended([index]) > 0 and not tally.unended([index - 1])
    return follows_an_ended_wave and unproved(plan, tally, index - 1) is not None
