"""Checks `window`, and works out each tenant's own."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from executor.domain import limits
from executor.domain.plan.waves import deal
from executor.domain.schedule.cron import zone_name
from executor.domain.spec import PlanDefinition, Tenant
from executor.domain.values import as_text, is_blank
from executor.domain.window import Window, parse_days, parse_start, parse_time
from executor.planfile.checks.templates import TemplateCheck
from executor.templates.render import RenderError, Variables, is_template, render

T = TypeVar("T")

_PATH = ("window",)
_FAULTS_REPORTED = 20


def windows_of(
    definition: PlanDefinition, tenants: Mapping[int, Tenant], templates: TemplateCheck
) -> dict[str, Window]:
    """Returns each tenant's window, by the tenant's id. It is empty if the plan has no `window`."""
    if (spec := definition.window) is None:
        return {}
    starts = _values("from", spec.from_, parse_start, tenants, templates)
    ends = _values("to", spec.to, parse_time, tenants, templates)
    days = _values("days", ",".join(spec.days), parse_days, tenants, templates)
    zones = _values("timezone", spec.timezone, _zone, tenants, templates)
    alike: dict[tuple[int, int, tuple[int, ...], str], list[int]] = {}
    for position in sorted(starts.keys() & ends.keys() & days.keys() & zones.keys()):
        alike.setdefault((starts[position], ends[position], days[position], zones[position]), []).append(
            position
        )
    positions = {Window(*terms, spec.cutoff): listed for terms, listed in alike.items()}

    for window in [window for window in positions if window.fault][:_FAULTS_REPORTED]:
        templates.source.report(_PATH, f"{window.fault} (for {templates.name(positions[window], tenants)})")
    windows = {tenants[position]["id"]: window for window, listed in positions.items() for position in listed}
    if len(positions) > limits.WINDOWS:
        message = f"gives {len(positions):,} different windows, more than the limit of {limits.WINDOWS}"
        templates.source.report(_PATH, message)
    elif len(positions) * (len(definition.waves) + 1) > limits.WINDOWS_IN_WAVES:
        _check_waves(definition, list(tenants.values()), windows, templates)
    return windows


def _values(
    key: str,
    written: str,
    parse: Callable[[object], T],
    tenants: Mapping[int, Tenant],
    templates: TemplateCheck,
) -> dict[int, T]:
    """Returns the key's value for each tenant's position, and reports the tenants that have none."""
    path = (*_PATH, key)
    if not is_template(written):
        try:
            return dict.fromkeys(tenants, parse(written))
        except ValueError as error:
            templates.source.report(path, str(error))
            return {}

    def value_for(variables: Variables) -> T:
        rendered = render(written, variables)
        try:
            return parse(rendered)
        except ValueError as error:
            raise RenderError(str(error)) from None

    if (found := templates.values(path, written, tenants, value_for)) is None:
        templates.source.report(path, "is worked out at submit, so it can use neither `steps` nor `secret`")
    return found or {}


def _zone(written: object) -> str:
    if is_blank(written):
        raise ValueError("the time zone is empty; give an IANA name, such as Europe/Berlin")
    return zone_name(as_text(written)[: limits.NAME_LENGTH])


def _check_waves(
    definition: PlanDefinition, tenants: list[Tenant], windows: Mapping[str, Window], templates: TemplateCheck
) -> None:
    waves, dealt = deal(definition, tenants)
    number = sum(
        len({windows.get(tenant["id"]) for tenant in dealt[wave.start : wave.stop]}) for wave in waves
    )
    if number > limits.WINDOWS_IN_WAVES:
        templates.source.report(
            _PATH,
            f"the different windows of each wave add up to {number:,}, more than the limit of "
            f"{limits.WINDOWS_IN_WAVES:,}; use fewer waves",
        )
