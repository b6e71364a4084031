"""Checks a plan's waves against each other, and against its tenants."""

from collections.abc import Iterator, Sequence

from executor.domain.plan.waves import deal, field_of
from executor.domain.source import Source
from executor.domain.spec import PlanDefinition, Tenant
from executor.domain.values import nearest
from executor.domain.view import counted


def check_waves(
    definition: PlanDefinition, tenants: Sequence[Tenant], listed: Sequence[Tenant], source: Source
) -> list[str]:
    """Reports problems, and returns warnings. `tenants` are those of `listed` that are selected."""
    specs = definition.waves
    for index, spec in enumerate(specs):
        path, earlier = ("waves", index), specs[:index]
        if any(other.name == spec.name for other in earlier):
            source.report((*path, "name"), f"another wave is named '{spec.name}'")
        if takes_the_rest := next(
            (other for other in earlier if other.size is None and not other.where), None
        ):
            source.report(
                path,
                f"wave {takes_the_rest.name} has neither `size` nor `where`, so it takes all the tenants "
                "and leaves none for this wave",
            )
        for name, wanted in spec.where.items():
            if isinstance(wanted, dict):
                source.report(
                    (*path, "where", name), f"must be a value or a list; write a nested field as {name}.FIELD"
                )
            elif listed and all(field_of(tenant, name) is None for tenant in listed):
                source.report((*path, "where", name), f"no tenant has this field; {nearest(name, listed[0])}")
    empty = [wave.name for wave in deal(definition, tenants)[0] if tenants and not wave.size]
    warnings = [f"wave {name} takes no tenant, so the next one waits for `approve`" for name in empty]
    if 0 < len(tenants) < len(listed) and any(spec.approve for spec in specs):
        warnings += _approvals_passed_by(definition, tenants, listed)
    return warnings


def _approvals_passed_by(
    definition: PlanDefinition, tenants: Sequence[Tenant], listed: Sequence[Tenant]
) -> Iterator[str]:
    """Warns of selected tenants that move up from a wave that needs approval, into one that does not."""
    if moved := _before_approval(definition, tenants) - _before_approval(definition, listed):
        wave = next(spec.name for spec in definition.waves if spec.approve)
        yield (
            f"the waves are dealt from the selected tenants, so {counted(len(moved), 'tenant')} will start "
            f"before wave {wave} and without its approval"
        )


def _before_approval(definition: PlanDefinition, tenants: Sequence[Tenant]) -> set[str]:
    """Returns the ids of the tenants that start before anyone is asked to approve."""
    waves, dealt = deal(definition, tenants)
    first = next((wave.start for wave in waves if wave.approve or not wave.size), len(dealt))
    return {tenant["id"] for tenant in dealt[:first]}
