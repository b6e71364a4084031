"""Validates schedules. `work.py` validates the plans and tasks in them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Any
from uuid import UUID

from pydantic import TypeAdapter, ValidationError

from executor.domain import limits
from executor.domain.errors import InvalidSchedule, by_place
from executor.domain.model import explain
from executor.domain.schedule.cron import zone_name
from executor.domain.schedule.expression import parse
from executor.domain.schedule.spec import ScheduleSpec
from executor.domain.schedule.state import PlanCopy
from executor.domain.source import KeyPath, Source, TooLarge
from executor.domain.storable import plain_copy
from executor.domain.values import as_text, snake_case, snake_keys
from executor.schedules.work import WorkChecks
from executor.settings import Settings
from executor.steps.setup import ReadCapabilities, targets_of

_BOOLEAN = TypeAdapter(bool)


@dataclass(frozen=True)
class CheckedSchedule:
    spec: ScheduleSpec
    enabled: bool | None
    # The summary of its plan, and the plan itself with its tenants.
    copy: PlanCopy | None
    plan: dict[str, Any] | None
    source: Source


def schedule_checks(settings: Settings, capabilities: ReadCapabilities) -> WorkChecks:
    """Returns the checks for one batch of schedules. They read the workers' capabilities at most once."""
    return WorkChecks(settings, cache(capabilities), targets_of(settings, None, None))


def check_schedules(sources: Sequence[Source], checks: WorkChecks) -> list[CheckedSchedule]:
    """Raises InvalidSchedule with every problem. A `plan` is a Source if a local caller has read it."""
    checked: dict[str, CheckedSchedule] = {}
    for source in sources:
        with suppress(TooLarge):
            if (schedule := _check(source, checks)) is None:
                continue
            if schedule.spec.identity in checked:
                source.report(("name",), "an earlier one has this name, account, source module and entity")
            else:
                checked[schedule.spec.identity] = schedule
    raise_problems(sources)
    return list(checked.values())


def raise_problems(sources: Sequence[Source]) -> None:
    if problems := [problem for source in sources for problem in source.problems]:
        raise InvalidSchedule(by_place(problems))


def _check(source: Source, checks: WorkChecks) -> CheckedSchedule | None:
    if not isinstance(source.data, dict):
        source.report((), "a schedule is a map with a name and a cron")
        return None
    # Callers in Python may give ids and dates as objects. A known key with None takes its default.
    data = {
        key: str(value) if isinstance(value, date | UUID) else value
        for key, value in source.data.items()
        if value is not None or snake_case(str(key)) not in ScheduleSpec.model_fields
    }
    plan, enabled = (_pop_key(data, name, source) for name in ("plan", "enabled"))
    with _reporting(source, ("enabled",)):
        enabled = None if enabled is None else _BOOLEAN.validate_python(enabled)
    if (spec := _check_spec(plain_copy(data, (), source, limits.SCHEDULE_BYTES), source)) is None:
        return None
    if spec.task and plan is not None:
        source.report(("task",), "give `plan` or `task`, not both")
    elif spec.task:
        with _reporting(source, ("task",)):
            checks.check_task(spec.task)
    checked_plan = None if plan is None else checks.check_plan(plan, spec, source)
    copy, plan = checked_plan or (None, None)
    return CheckedSchedule(spec, enabled, copy, plan, source)


def _pop_key(data: dict[Any, Any], name: str, source: Source) -> Any:
    """Removes a key in any of its spellings, and returns its value."""
    keys = [key for key in data if snake_case(str(key)) == name]
    for key in keys[1:]:
        source.report((key,), "this key is given twice")
    values = [data.pop(key) for key in keys]
    return values[0] if values else None


def _check_spec(data: dict[str, Any], source: Source) -> ScheduleSpec | None:
    given, problems_before = snake_keys(data), len(source.problems)
    with _reporting(source, ("cron",)):
        parse(as_text(given.get("cron", "@daily")))
    with _reporting(source, ("timezone",)):
        zone = zone_name(as_text(given.get("timezone", "UTC")))
    with _reporting(source, ()):
        spec = ScheduleSpec.model_validate(data)
    if len(source.problems) > problems_before:
        return None
    spec = spec.model_copy(update={"cron": " ".join(spec.cron.split()), "timezone": zone})
    if spec.starts is not None and spec.ends is not None and spec.starts > spec.ends:
        source.report(("end_date",), "comes before start_date")
    return spec


@contextmanager
def _reporting(source: Source, path: KeyPath) -> Iterator[None]:
    """Reports a validation error as a problem at `path`, and goes on."""
    try:
        yield
    except ValidationError as invalid:
        for inner_path, message in explain(invalid):
            source.report((*path, *inner_path), message)
    except ValueError as error:
        source.report(path, str(error))
