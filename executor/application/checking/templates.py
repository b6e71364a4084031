"""Checks templates against the names in reach, and against every tenant."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from jinja2 import TemplateSyntaxError

from executor.application.checking.source import KeyPath, Source
from executor.application.templates import (
    MissingField,
    References,
    RenderError,
    Scope,
    TenantFields,
    is_template,
    references,
    render,
    render_condition,
)
from executor.domain.plan.waves import field_of
from executor.domain.spec import Tenant
from executor.domain.values import nearest

ONLY_SCHEDULED = "only a plan that a schedule submits has `firing`; try it with `executor schedule trigger`"


def reads_outputs(specs: Any) -> bool:
    return any("steps" in references(template).fields for _, template in templates_in(specs, ()))


def templates_in(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from templates_in(key, (*path, key))
            yield from templates_in(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from templates_in(item, (*path, index))
    elif is_template(value):
        yield path, value


@dataclass
class TemplateCheck:
    source: Source
    # Without `tenant`. `steps` and `secret` have no values before a worker runs the step.
    scope: Scope
    step_ids: set[str] = field(default_factory=set)

    def scope_of(self, tenant: Tenant) -> Scope:
        return {**self.scope, "tenant": TenantFields(tenant)}

    def check(self, path: KeyPath, template: str, tenants: Mapping[int, Tenant]) -> bool:
        """Report what is wrong with the template. True if it can be rendered before a worker has it."""
        used = self._names(path, template)
        if used is None:
            return False
        needed = used.fields.get("tenant", frozenset())
        lacking: dict[str, list[int]] = {}
        for position, tenant in tenants.items():
            if not needed <= tenant.keys() and (name := self._lacks(template, used, tenant)):
                lacking.setdefault(name, []).append(position)
        for name, positions in lacking.items():
            hint = nearest(name, tenants[positions[0]])
            self.source.report(path, f"tenant.{name} is missing for {self.name(positions, tenants)}; {hint}")
        return not lacking and not used.need_a_worker

    def select(self, path: KeyPath, when: str, tenants: Mapping[int, Tenant]) -> Mapping[int, Tenant]:
        """The tenants for which a stage may run."""
        if not self.check(path, when, tenants):
            return tenants
        chosen = {}
        failed: dict[str, list[int]] = {}
        for position, tenant in tenants.items():
            try:
                if render_condition(when, self.scope_of(tenant)):
                    chosen[position] = tenant
            except RenderError as error:
                failed.setdefault(str(error), []).append(position)
        for message, positions in failed.items():
            self.source.report(path, f"{message} (for {self.name(positions, tenants)})")
        return chosen

    def coincide(self, value: Any, tenants: Mapping[int, Tenant]) -> bool:
        """Two of the tenants are sure to get the same value, because they agree in all that it reads."""
        used = [references(template).fields for _, template in templates_in(value, ())]
        read = [fields["tenant"] for fields in used if "tenant" in fields]
        if not all(read) or any("id" in names for names in read) or any("steps" in fields for fields in used):
            return False
        names = sorted(frozenset[str]().union(*read))
        values = {repr([field_of(tenant, name) for name in names]) for tenant in tenants.values()}
        return len(values) < len(tenants)

    def _lacks(self, template: str, used: References, tenant: Tenant) -> str | None:
        """A filter or a condition may cope with a missing field, so only rendering tells."""
        try:
            render(template, self.scope_of(tenant))
        except RenderError as error:
            if isinstance(error.__cause__, MissingField):
                return error.__cause__.message
            needed = map(TenantFields(tenant).spelling, used.fields["tenant"] - used.guarded)
            return min(set(needed) - tenant.keys(), default=None)
        return None

    def _names(self, path: KeyPath, template: str) -> References | None:
        try:
            used = references(template)
        except (TemplateSyntaxError, RecursionError) as error:
            self.source.report(path, f"bad template: {getattr(error, 'message', 'nested too deeply')}")
            return None
        faults = list(self._unknown_names(used))
        for fault in faults:
            self.source.report(path, fault)
        return None if faults else used

    def _unknown_names(self, used: References) -> Iterator[str]:
        names = {*self.scope, "tenant"}
        for name in sorted(used.fields.keys() - names):
            yield ONLY_SCHEDULED if name == "firing" else f"unknown name '{name}'; {nearest(name, names)}"
        for step in sorted(used.fields.get("steps", frozenset()) - self.step_ids):
            yield f"no earlier step has the id '{step}'; {nearest(step, self.step_ids)}"
        for name in sorted({"vars", "plan", "firing"} & names):
            known: Collection[str] = self.scope[name]
            for key in sorted(used.fields.get(name, frozenset()) - used.guarded - set(known)):
                yield f"there is no {name}.{key}; {nearest(key, known)}"

    def name(self, positions: list[int], tenants: Mapping[int, Tenant]) -> str:
        named = []
        for position in positions[:3]:
            file, line = self.source.locate(("tenants", position))
            named.append(tenants[position]["id"] + (f" ({file}:{line})" if line else ""))
        return ", ".join(named) + (f" and {len(positions) - 3:,} more" if len(positions) > 3 else "")
