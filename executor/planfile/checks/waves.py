"""Checks a plan's waves against each other, and against its tenants."""

from collections.abc import Sequence

from executor.domain.plan.waves import deal, field_of
from executor.domain.source import Source
from executor.domain.spec import PlanDefinition, Tenant
from executor.domain.values import nearest


def check_waves(definition: PlanDefinition, tenants: Sequence[Tenant], source: Source) -> None:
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
            elif tenants and all(field_of(tenant, name) is None for tenant in tenants):
                source.report(
                    (*path, "where", name), f"no tenant has this field; {nearest(name, tenants[0])}"
                )
    for wave in deal(definition, tenants)[0]:
        if tenants and not wave.size:
            source.warnings.append(f"wave {wave.name} takes no tenant, so the next one waits for `approve`")
