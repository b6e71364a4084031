"""Checks schedules, with their plans and tasks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cache
from time import time
from typing import Any
from uuid import UUID

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from executor.domain import limits
from executor.domain.errors import InvalidPlan, InvalidSchedule, by_place
from executor.domain.events import Millis
from executor.domain.model import explain
from executor.domain.schedule.cron import zone_name
from executor.domain.schedule.expression import parse
from executor.domain.schedule.spec import ScheduleSpec, TaskSpec
from executor.domain.schedule.state import PlanCopy
from executor.domain.source import KeyPath, Source, TooLarge, format_path
from executor.domain.storable import plain_copy
from executor.domain.values import as_text, snake_case, snake_keys
from executor.domain.view import clock, moment
from executor.planfile.check import check
from executor.planfile.checks.plan import CheckedPlan
from executor.settings import Settings
from executor.steps.celery_task import CeleryTask
from executor.steps.setup import ReadCapabilities, targets_of

_BOOLEAN = TypeAdapter(bool)


@dataclass(frozen=True)
class Checks:
    """What takes the settings to judge."""

    # Raises InvalidPlan. It does not read tenants from a URL.
    plan: Callable[[Source], CheckedPlan]
    # Raises ValidationError.
    task: Callable[[TaskSpec], object]


@dataclass(frozen=True)
class CheckedSchedule:
    spec: ScheduleSpec
    enabled: bool | None
    copy: PlanCopy | None
    plan: dict[str, Any] | None
    source: Source


def firing_of(spec: ScheduleSpec, at: Millis) -> dict[str, Any]:
    """As a plan's templates see it."""
    day = moment(at).astimezone(spec.firings.zone).date()
    return {"time": clock(moment(at)), "date": day.isoformat(), "payload": spec.payload}


def check_schedules(sources: Sequence[Source], checks: Checks) -> list[CheckedSchedule]:
    """Raises InvalidSchedule, with every problem. A `plan` that is a Source was read from a file."""
    checked: dict[str, CheckedSchedule] = {}
    for source in sources:
        with suppress(TooLarge):
            if (it := _check(source, checks)) and checked.setdefault(it.spec.identity, it) is not it:
                source.report(("name",), "an earlier one has this name, account, source module and entity")
    raise_problems(sources)
    return list(checked.values())


def raise_problems(sources: Sequence[Source]) -> None:
    if problems := [problem for source in sources for problem in source.problems]:
        raise InvalidSchedule(by_place(problems))


def _check(source: Source, checks: Checks) -> CheckedSchedule | None:
    if not isinstance(source.data, dict):
        source.report((), "a schedule is a map with a name and a cron")
        return None
    # Callers in Python have ids and dates as objects.
    data = {
        key: str(it) if isinstance(it, date | UUID) else it
        for key, it in source.data.items()
        if it is not None or snake_case(str(key)) not in ScheduleSpec.model_fields
    }
    plan, enabled = (_take(data, name, source) for name in ("plan", "enabled"))
    with _reporting(source, ("enabled",)):
        enabled = None if enabled is None else _BOOLEAN.validate_python(enabled)
    if (spec := _check_spec(plain_copy(data, (), source, limits.SCHEDULE_BYTES), source)) is None:
        return None
    if spec.task and plan is not None:
        source.report(("task",), "give `plan` or `task`, not both")
    elif spec.task:
        with _reporting(source, ("task",)):
            checks.task(spec.task)
    copy, plan = (None, None) if plan is None else _check_plan(plan, spec, source, checks)
    return CheckedSchedule(spec, enabled, copy, plan, source)


def _take(data: dict[Any, Any], name: str, source: Source) -> Any:
    keys = [key for key in data if snake_case(str(key)) == name]
    for key in keys[1:]:
        source.report((key,), "this key is given twice")
    return [*map(data.pop, keys), None][0]


def _check_spec(data: dict[str, Any], source: Source) -> ScheduleSpec | None:
    given, faults = snake_keys(data), len(source.problems)
    with _reporting(source, ("cron",)):
        parse(as_text(given.get("cron", "@daily")))
    with _reporting(source, ("timezone",)):
        zone = zone_name(as_text(given.get("timezone", "UTC")))
    with _reporting(source, ()):
        spec = ScheduleSpec.model_validate(data)
    if len(source.problems) > faults:
        return None
    spec = spec.model_copy(update={"cron": " ".join(spec.cron.split()), "timezone": zone})
    if spec.starts is not None and spec.ends is not None and spec.starts > spec.ends:
        source.report(("end_date",), "comes before start_date")
    return spec


def _check_plan(
    written: Any, spec: ScheduleSpec, source: Source, checks: Checks
) -> tuple[PlanCopy | None, dict[str, Any] | None]:
    if isinstance(written, str):
        source.report(("plan",), "only a local caller may name a file; give the plan itself")
        return None, None
    plan = written if isinstance(written, Source) else source.part(("plan",), written)
    try:
        checked = checks.plan(replace(plan, firing=firing_of(spec, round(time() * 1000))))
    except InvalidPlan as invalid:
        source.problems += invalid.problems
        return None, None
    if len(to_json(plan.data, serialize_unknown=True)) > limits.SCHEDULED_PLAN_BYTES:
        most = limits.SCHEDULED_PLAN_BYTES // limits.MIB
        source.report(("plan",), f"is larger than the limit of {most} MiB; read its tenants from a URL")
    source.warnings += [f"{format_path((*source.root, 'plan'))}: {warning}" for warning in checked.warnings]
    tenants = None if checked.fetched else len(checked.tenants)
    return PlanCopy(checked.definition.name, checked.digest(), plan.files, tenants), plan.data


@contextmanager
def _reporting(source: Source, path: KeyPath) -> Iterator[None]:
    try:
        yield
    except ValidationError as invalid:
        for place, message in explain(invalid):
            source.report((*path, *place), message)
    except ValueError as error:
        source.report(path, str(error))


def schedule_checks(settings: Settings, capabilities: ReadCapabilities) -> Checks:
    capabilities, targets = cache(capabilities), targets_of(settings, None, None)
    return Checks(
        plan=lambda source: check(source, {}, settings, capabilities, fetch=False),
        task=lambda it: CeleryTask.from_fields(
            {"type": "celery_task", "name": it.name, "queue": it.queue}, targets
        ),
    )
