"""Sorts a plan's tenants by how a gate is rendered for them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from executor.domain.gates.spec import GateSpec
from executor.domain.spec import Tenant
from executor.gates.evidence import Unreadable
from executor.gates.rendering import RENDERINGS, Rendering, templates_of
from executor.templates.render import references
from executor.templates.sandbox import TenantFields


@dataclass(frozen=True)
class Grouping:
    """Which tenants have the same rendering. It keeps no rendering, because one may contain a secret."""

    # The first tenant of each group.
    examples: Sequence[Tenant]
    # For each of the plan's positions, the index of its group.
    indexes: Sequence[int]


def group_tenants(
    gate: GateSpec, tenants: Iterable[Tenant], render: Callable[[Tenant], Rendering]
) -> Grouping:
    """Renders the gate once for each set of values of the fields that it reads. Raises RenderError."""
    read = [references(template).tenant_fields for template in templates_of(gate)]
    names = [] if None in read else sorted({name for fields in read for name in fields or ()})
    by_values, by_rendering = dict[str, int](), dict[str, int]()
    examples, indexes = list[Tenant](), list[int]()
    for tenant in tenants:
        values = repr([TenantFields(tenant).get(name, ...) for name in names] or tenant)
        if values not in by_values:
            by_values[values] = by_rendering.setdefault(repr(render(tenant)), len(examples))
        if by_values[values] == len(examples):
            examples.append(tenant)
        if len(examples) > RENDERINGS:
            raise Unreadable(f"the gate has more than the limit of {RENDERINGS} different queries")
        indexes.append(by_values[values])
    return Grouping(examples, indexes)
