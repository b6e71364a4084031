"""The words about executions that the dashboard and the command line share."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from executor.domain import limits
from executor.domain.states import ExecutionStatus
from executor.domain.view import counted
from executor.schedules.views import ExecutionView

Outcomes = Mapping[ExecutionStatus, int]

_PLANS_NAMED = 5


def in_zone(time: datetime, timezone: str) -> datetime:
    return time.astimezone(ZoneInfo(timezone))


def ended(outcomes: Outcomes) -> int:
    """Returns how many executions ran and have ended. Every count of "executions" is this one."""
    return sum(number for status, number in outcomes.items() if status is not ExecutionStatus.SKIPPED)


def skipped_streaks(outcomes: Outcomes) -> str | None:
    """Firings that are skipped one after another share a record, and the totals count those records."""
    streaks = outcomes.get(ExecutionStatus.SKIPPED)
    return f"{counted(streaks, 'streak')} of skipped firings" if streaks else None


def outcomes_in_words(outcomes: Outcomes) -> str:
    """Returns, for example, "3 executions ended (2 success, 1 failed), 1 streak of skipped firings"."""
    ran = ", ".join(
        f"{outcomes[status]:,} {status.lower()}"
        for status in ExecutionStatus
        if outcomes.get(status) and status is not ExecutionStatus.SKIPPED
    )
    total = f"{counted(ended(outcomes), 'execution')} ended" + (f" ({ran})" if ran else "")
    return ", ".join(filter(None, (total, skipped_streaks(outcomes))))


def several_firings(execution: ExecutionView) -> str | None:
    """Returns, for example, "16 firings" if the record stands for more than one."""
    if not execution.scheduled_until or execution.scheduled_until <= execution.scheduled_for:
        return None
    return (
        counted(execution.firings, "firing") if execution.firings else f"over {limits.SKIPS_COUNTED} firings"
    )


def what_goes_on(sent: Sequence[ExecutionView]) -> Iterator[str]:
    """Says what keeps running when a schedule is stopped or deleted. `sent` has its running executions."""
    plan_ids = [execution.plan_id for execution in sent if execution.plan_id]
    for plan_id in plan_ids[:_PLANS_NAMED]:
        yield f"Plan {plan_id} has not ended, and goes on. To stop it: `executor cancel {plan_id}`"
    if more := len(plan_ids[_PLANS_NAMED:]):
        yield f"The same holds for {counted(more, 'other plan')}."
    if tasks := len(sent) - len(plan_ids):
        yield f"What was already sent goes on: {counted(tasks, 'Celery task')}."
