"""Checks `max_concurrency_per` and `queue` against the tenants."""

import re
from collections.abc import Collection, Mapping

from executor.application.checking.source import Source
from executor.application.checking.templates import TemplateCheck
from executor.application.templates import RenderError, is_template, references, render
from executor.domain import limits
from executor.domain.plan.waves import field_of
from executor.domain.spec import Change, Tenant
from executor.domain.values import as_text, nearest

_PATH = ("queue",)


def check_groups(change: Change, tenants: Mapping[int, Tenant], templates: TemplateCheck) -> None:
    for name in change.max_concurrency_per:
        if lacking := [at for at, tenant in tenants.items() if field_of(tenant, name) is None]:
            hint = nearest(name, tenants[lacking[0]].keys() - {name})
            templates.source.report(
                ("max_concurrency_per", name),
                f"tenant.{name} is missing for {templates.name(lacking, tenants)}; {hint}",
            )


def nested(change: Change, tenants: Collection[Tenant], source: Source) -> Change:
    """With the fields of `max_concurrency_per` as the ledger nests them: fewest values first."""
    caps = change.max_concurrency_per
    values = {name: [as_text(field_of(tenant, name)) for tenant in tenants] for name in caps}
    names = sorted(caps, key=lambda name: len(set(values[name])))
    if (number := len(set(zip(*(values[name] for name in names[:-1]), strict=True)))) > limits.GROUP_BRANCHES:
        source.report(
            ("max_concurrency_per",),
            f"{' and '.join(names[:-1])} come in {number:,} combinations; apart from the field with the most "
            f"values, the limit is {limits.GROUP_BRANCHES:,}",
        )
    return change.model_copy(update={"max_concurrency_per": {name: caps[name] for name in names}})


def queues_of(
    template: str | None, tenants: Mapping[int, Tenant], templates: TemplateCheck
) -> dict[str, str]:
    """Each tenant's queue, by its id. Empty text is the usual queue."""
    report, before = templates.source.report, len(templates.source.problems)
    if template is None:
        return {}
    if is_template(template) and not templates.check(_PATH, template, tenants):
        if len(templates.source.problems) == before and references(template).need_a_worker:
            report(_PATH, "is chosen at submit, so it can use neither `steps` nor `secret`")
        return {}
    queues, failed = {}, dict[str, list[int]]()
    for position, tenant in tenants.items():
        try:
            queues[tenant["id"]] = _queue_name(render(template, templates.scope_of(tenant)))
        except RenderError as error:
            failed.setdefault(str(error), []).append(position)
    for message, positions in failed.items():
        report(_PATH, f"{message} (for {templates.name(positions, tenants)})")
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
