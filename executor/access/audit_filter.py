"""Narrows the audit log by plan, caller and time."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import time
from itertools import chain
from typing import Annotated

from pydantic import AfterValidator

from executor.access.audit import AuditEntryView
from executor.access.audit_log import AuditLog
from executor.domain.errors import BadInput
from executor.domain.events import Millis
from executor.domain.limits import SHORTEST_PREFIX
from executor.domain.model import DeferredModel
from executor.domain.schedule.cron import zone_name
from executor.domain.schedule.spec import check_date, instant
from executor.domain.values import Text, parse_duration
from executor.domain.view import clock, moment
from executor.ledger.plans import Plans
from executor.windows.freeze_spec import Trimmed, When

# Matches a plan's id or its start, and the id of one of its Tasks or stages.
_ID = re.compile(rf"([0-9a-f]{{16}})(?:-[0-9]+)*|([0-9a-f]{{{SHORTEST_PREFIX},}})")
# The targets of these actions are not plans, although they may have a plan's name.
_OTHER_SUBJECTS = ("token.", "freeze.", "schedule.", "subscription.")
_LISTS_OF_IDS = ("ids", "plans", "archived")


class AuditFilter(DeferredModel):
    """`since` and `until` are dates, times in ISO 8601, or durations before now."""

    plan: Trimmed | None = None
    by: Trimmed | None = None
    since: When | None = None
    until: When | None = None
    # The zone of a time that has no offset.
    timezone: Annotated[Text, AfterValidator(zone_name)] = "UTC"


def matching_entries(
    audit: AuditLog, plans: Plans, wanted: AuditFilter, after: str | None = None
) -> Iterator[tuple[str, AuditEntryView]]:
    """Yields the entries with their ids in the stream, newest first. `after` is one of those ids."""
    since, until = _span(wanted, plans.now())
    audit.settle()
    is_on_plan = None if wanted.plan is None else _plan_test(audit, plans, wanted.plan)
    for link in audit.links(newest_first=True, after=after, since=since, until=until):
        if (entry := link.entry) and _is_by(entry, wanted.by) and (not is_on_plan or is_on_plan(entry)):
            yield link.id, entry


def _span(wanted: AuditFilter, now: Millis) -> tuple[Millis | None, Millis | None]:
    since = None if wanted.since is None else _time("since", wanted.since, wanted.timezone, now, time.min)
    until = None if wanted.until is None else _time("until", wanted.until, wanted.timezone, now, time.max)
    if until is not None and until % 1000 == 0:
        until += 999  # Times are listed to the second, and one that is copied from there includes its entry.
    if since is not None and until is not None and until < since:
        raise BadInput(f"`since` is {clock(moment(since))}, which is after `until`, {clock(moment(until))}.")
    return since, until


def _time(key: str, written: str, timezone: str, now: Millis, time_of_day: time) -> Millis:
    # A duration needs its unit, because someone who types 7 does not mean seconds.
    if (duration := written.strip().removesuffix("ago").strip())[-1:].isalpha():
        with suppress(ValueError):
            return now - round(parse_duration(duration) * 1000)
    try:
        return max(instant(check_date(written.upper()), timezone, time_of_day), 0)
    except ValueError:
        raise BadInput(
            f"{key}: {written!r:.100} is not a time; give 2027-03-01, 2027-03-01 09:30, "
            "2027-03-01T08:30:00Z, or how long ago, up to a year, such as 2h or 7d"
        ) from None


def _is_by(entry: AuditEntryView, by: str | None) -> bool:
    """`ann` matches `ann@host`, `token:ann` and `user:ann`."""
    caller = entry.by.casefold()
    name = caller.partition(":")[2] or caller
    return by is None or by.casefold() in (caller, name, name.rpartition("@")[0])


def _plan_test(audit: AuditLog, plans: Plans, plan: str) -> Callable[[AuditEntryView], bool]:
    """A name stands for every plan that has had it. The log itself knows the ids of those that are gone."""
    named = {plan_id for _, plan_id in chain(plans.newest(plan), plans.archived(plan))}
    submissions = (link.entry for link in audit.links(containing='"action":"submit"') if link.entry)
    named |= {entry.target for entry in submissions if entry.target and entry.details.get("name") == plan}
    # An entry may have an id as it was typed, which can be just its start.
    starts = {plan_id[:length] for plan_id in named for length in range(SHORTEST_PREFIX, len(plan_id) + 1)}
    is_id = plan.isalnum() and _ID.fullmatch(plan) is not None

    def is_meant(reference: str) -> bool:
        if reference == plan:
            return True
        if not (found := _ID.fullmatch(reference)):
            return False
        plan_id = found[1] or found[2]
        return (
            plan_id in starts if named else is_id and (plan_id.startswith(plan) or plan.startswith(plan_id))
        )

    def is_on_plan(entry: AuditEntryView) -> bool:
        listed = (item for name in _LISTS_OF_IDS for item in _as_list(entry.details.get(name)))
        return not entry.action.startswith(_OTHER_SUBJECTS) and any(
            map(is_meant, [entry.target or "", *listed])
        )

    return is_on_plan


def _as_list(value: object) -> list[str]:
    return value if isinstance(value, list) else []
