"""Checks `max_concurrency_per` and `queue` against the tenants."""

import re
from collections.abc import Collection, Mapping

from executor.domain import limits
from executor.domain.plan.waves import field_of
from executor.domain.source import Source
from executor.domain.spec import PlanDefinition, Tenant
from executor.domain.values import as_text, folded, nearest
from executor.planfile.checks.templates import TemplateCheck
from executor.templates.render import RenderError, render

_PATH = ("queue",)


def check_groups(definition: PlanDefinition, tenants: Mapping[int, Tenant], templates: TemplateCheck) -> None:
    """Reports each field of `max_concurrency_per` that some tenant lacks."""
    for name in definition.max_concurrency_per:
        if lacking := [position for position, tenant in tenants.items() if field_of(tenant, name) is None]:
            hint = nearest(name, tenants[lacking[0]].keys() - {name})
            templates.source.report(
                ("max_concurrency_per", name),
                f"tenant.{name} is missing for {templates.name(lacking, tenants)}; {hint}",
            )


def nested(definition: PlanDefinition, tenants: Collection[Tenant], source: Source) -> PlanDefinition:
    """Orders the fields of `max_concurrency_per` as the ledger nests them, with the fewest values first."""
    caps = definition.max_concurrency_per
    values = {name: [folded(field_of(tenant, name)) for tenant in tenants] for name in caps}
    names = sorted(caps, key=lambda name: len(set(values[name])))
    prefixes = set(zip(*(values[name] for name in names[:-1]), strict=True))
    if (number := len(prefixes)) > limits.GROUP_BRANCHES:
        source.report(
            ("max_concurrency_per",),
            f"{' and '.join(names[:-1])} come in {number:,} combinations; apart from the field with the most "
            f"values, the limit is {limits.GROUP_BRANCHES:,}",
        )
    return definition.model_copy(update={"max_concurrency_per": {name: caps[name] for name in names}})


def queues_of(
    template: str | None, tenants: Mapping[int, Tenant], templates: TemplateCheck
) -> dict[str, str]:
    """Returns each tenant's queue name, by the tenant's id. An empty name means the default queue."""
    if template is None:
        return {}
    report = templates.source.report
    found = templates.values(
        _PATH, template, tenants, lambda variables: _queue_name(render(template, variables))
    )
    if found is None:
        report(_PATH, "is chosen at submit, so it can use neither `steps` nor `secret`")
        return {}
    queues = {tenants[position]["id"]: queue for position, queue in found.items()}
    if (number := len(set(queues.values()))) > limits.QUEUES:
        report(_PATH, f"gives {number:,} queues, more than the limit of {limits.QUEUES}")
    return queues


def _queue_name(value: object) -> str:
    name = "" if value is None else as_text(value).strip()
    if not re.fullmatch(f"[A-Za-z0-9_.-]{{0,{limits.QUEUE_LENGTH}}}", name):
        raise RenderError(
            f"{name!r:.100} cannot end a queue's name: use at most {limits.QUEUE_LENGTH} letters, digits, "
            "'_', '-' and '.'"
        )
    return name
