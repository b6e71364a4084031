"""Answers questions that change nothing: past executions, statistics, and when a cron expression fires."""

import re
import time
from datetime import datetime
from itertools import islice

from executor.domain import limits
from executor.domain.errors import BadInput
from executor.domain.schedule.control import first_firing
from executor.domain.schedule.cron import zone_name
from executor.domain.schedule.expression import parse
from executor.domain.schedule.spec import Timing, check_date, instant
from executor.domain.schedule.steps import check_steps
from executor.domain.values import check_count
from executor.domain.view import moment
from executor.schedules.describe import describe_execution, describe_stats
from executor.schedules.engine import ScheduleEngine
from executor.schedules.views import ExecutionView, ScheduleStatsView


def history(engine: ScheduleEngine, schedule_id: str, before: str | None, limit: int) -> list[ExecutionView]:
    """Returns a schedule's executions, the newest first. `before` is an execution's id or its number."""
    number = re.fullmatch(rf"(?:{schedule_id}-)?([0-9]{{1,15}})", str(before))
    if before is not None and not number:
        raise BadInput(f"{before!r} is not the id of an execution of schedule {schedule_id}.")
    executions = engine.schedules.history(schedule_id, int(number[1]) if number else None, limit)
    return [describe_execution(execution) for execution in executions]


def stats(engine: ScheduleEngine, account: str | None, source_module: str | None) -> ScheduleStatsView:
    """Returns the statistics of one account or source module. With neither, returns all of them."""
    if account is not None or source_module is not None:
        owner = ("source_module", str(source_module)) if account is None else ("account", str(account))
        return describe_stats(engine.schedules.stats(owner))
    views = {
        owner: describe_stats(counts) for owner, counts in sorted(engine.schedules.owners_stats().items())
    }
    parts = {
        f"{kind}s": {name: view for (its_kind, name), view in views.items() if its_kind == kind}
        for kind in ("account", "source_module")
    }
    return describe_stats(engine.schedules.stats(None)).model_copy(update=parts)


def next_firings(cron: str, timezone: str, after: datetime | str | None, count: int) -> list[datetime]:
    try:
        parse(cron)
        check_steps(cron)
    except ValueError as error:
        raise BadInput(f"cron: {error}") from None
    try:
        timing = Timing(cron=cron, timezone=zone_name(timezone))
        start = (
            round(time.time() * 1000) if after is None else instant(check_date(str(after)), timing.timezone)
        )
    except ValueError as error:
        raise BadInput(str(error)) from None
    count = check_count("count", count, limits.FIRINGS_LISTED)
    if not (firings := list(islice(timing.firings.all_after(start), count))):
        # This raises for an expression that never fires. One whose firings are all past is no error.
        first_firing(timing, 0 if timing.firings.has_years else start)
    return [moment(firing) for firing in firings]
