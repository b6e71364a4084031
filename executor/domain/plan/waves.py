"""Deals a plan's tenants into its waves."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count, islice

from executor.domain.cells import boolean_in
from executor.domain.spec import PlanDefinition, Tenant, WaveSpec
from executor.domain.values import Share, as_list, as_text, folded, is_blank, share_of, snake_case

# A value as `where` compares it: text without its case, a boolean, or None for a blank.
Form = str | bool | None


@dataclass(frozen=True)
class Wave:
    """The Tasks from position `start` up to `stop`. A plan that lists no waves has one, with no name."""

    start: int
    stop: int
    name: str | None = None
    bake: float = 0
    approve: bool = False
    max_failures: Share | None = None
    gated: bool = False

    @property
    def size(self) -> int:
        return self.stop - self.start


def deal(definition: PlanDefinition, tenants: Sequence[Tenant]) -> tuple[list[Wave], list[Tenant]]:
    """Returns the waves, and the tenants in the order of their waves."""
    if not (specs := definition.waves):
        return [Wave(0, len(tenants), gated=bool(definition.gates))], list(tenants)
    waves: list[Wave] = []
    dealt: list[Tenant] = []
    left = list(tenants)
    for spec in [*specs, WaveSpec(name=_name_for_the_rest(specs))]:
        if not left:
            break
        size = len(left) if spec.size is None else math.ceil(share_of(spec.size, len(tenants)))
        taken = _take(spec, size, _shuffled(left, definition) if spec.shuffle else left)
        taken_ids = {tenant["id"] for tenant in taken}
        left = [tenant for tenant in left if tenant["id"] not in taken_ids]
        start, gated = len(dealt), bool(definition.gates or spec.gates)
        dealt += taken
        waves.append(Wave(start, len(dealt), spec.name, spec.bake, spec.approve, spec.max_failures, gated))
    return waves, dealt


def _shuffled(tenants: Sequence[Tenant], definition: PlanDefinition) -> list[Tenant]:
    """The order depends on the plan's name and version alone, so `diff` and `submit` agree."""

    def lot(tenant: Tenant) -> bytes:
        return hashlib.sha256(as_text([definition.name, definition.version, tenant["id"]]).encode()).digest()

    return sorted(tenants, key=lot)


def _name_for_the_rest(specs: Sequence[WaveSpec]) -> str:
    used = {spec.name for spec in specs}
    candidates = chain(["rest"], (f"rest-{number}" for number in count(2)))
    return next(name for name in candidates if name not in used)


def _take(spec: WaveSpec, size: int, tenants: Sequence[Tenant]) -> list[Tenant]:
    """Returns the first `size` tenants that match the wave's `where`."""
    where = [(name, wanted_forms(wanted)) for name, wanted in spec.where.items()]
    matching = (tenant for tenant in tenants if all(forms & forms_in(tenant, name) for name, forms in where))
    return list(islice(matching, size))


def field_of(tenant: Tenant, name: str) -> object:
    """Returns a tenant's field, or None. A name with a dot, such as `labels.ring`, is a nested field.

    The name is also tried in snake_case, because a tenant file's keys are converted and an inline list's are
    not.
    """
    for key in (name, snake_case(name)):
        if key in tenant:
            return tenant[key]
    outer, dot, rest = name.partition(".")
    inner = field_of(tenant, outer) if dot else None
    return field_of(inner, rest) if isinstance(inner, dict) else None


def wanted_forms(wanted: object) -> set[Form]:
    """Returns what a `where` accepts. It matches a field if `forms_in` that field has one of these."""
    return {
        value if isinstance(value, bool) else None if is_blank(value) else folded(value)
        for value in as_list(wanted)
    }


def forms_in(tenant: Tenant, name: str) -> set[Form]:
    """Returns every form of a field's value, or of each value if the field is a list.

    A boolean has many spellings: a spreadsheet writes TRUE, and psql writes t.
    """
    forms: set[Form] = set()
    for value in as_list(field_of(tenant, name)):
        forms.add(None if is_blank(value) else folded(value))
        if (boolean := boolean_in(as_text(value))) is not None:
            forms.add(boolean)
    return forms
