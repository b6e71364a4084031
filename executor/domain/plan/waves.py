"""Deals a plan's tenants into its waves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from executor.domain.spec import Tenant, WaveSpec
from executor.domain.values import Share, as_text, share_of, snake_case


@dataclass(frozen=True)
class Wave:
    """The Tasks from position `start` up to `stop`. A plan without waves has one, with no name."""

    start: int
    stop: int
    name: str | None = None
    bake: float = 0
    approve: bool = False
    max_failures: Share | None = None

    @property
    def size(self) -> int:
        return self.stop - self.start


def deal(specs: Sequence[WaveSpec], tenants: Sequence[Tenant]) -> tuple[list[Wave], list[Tenant]]:
    """The waves, and the tenants in the order of their waves."""
    if not specs:
        return [Wave(0, len(tenants))], list(tenants)
    names = {spec.name for spec in specs}
    spare = next(name for n in count(1) if (name := "rest" if n == 1 else f"rest-{n}") not in names)
    waves: list[Wave] = []
    dealt: list[Tenant] = []
    left = list(tenants)
    for spec in [*specs, WaveSpec(name=spare)]:
        if not left:
            break
        room = len(left) if spec.size is None else math.ceil(share_of(spec.size, len(tenants)))
        start, passed_over = len(dealt), list[Tenant]()
        for tenant in left:
            (dealt if len(dealt) - start < room and _matches(spec, tenant) else passed_over).append(tenant)
        waves.append(Wave(start, len(dealt), spec.name, spec.bake, spec.approve, spec.max_failures))
        left = passed_over
    return waves, dealt


def field_of(tenant: Tenant, name: str) -> object:
    """A table's headers were turned to snake_case; a list's keys were not."""
    return tenant.get(name, tenant.get(snake_case(name)))


def _matches(spec: WaveSpec, tenant: Tenant) -> bool:
    return all(
        any(_same(field_of(tenant, name), it) for it in (wanted if isinstance(wanted, list) else [wanted]))
        for name, wanted in spec.where.items()
    )


def _same(found: object, wanted: object) -> bool:
    """Cells are text, and a spreadsheet writes TRUE."""
    return (as_text(found).lower() if isinstance(wanted, bool) else as_text(found)) == as_text(wanted)
