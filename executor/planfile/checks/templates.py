"""Checks that templates use only known variables, and that they render for every tenant."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from jinja2 import TemplateSyntaxError

from executor.domain import limits
from executor.domain.cells import Column
from executor.domain.data import PastLimit
from executor.domain.hook import Hook
from executor.domain.plan.waves import field_of
from executor.domain.source import KeyPath, Source, TooLarge
from executor.domain.spec import Tenant
from executor.domain.states import PlanStatus
from executor.domain.values import is_blank, nearest, snake_case
from executor.templates.find import templates_in
from executor.templates.names import EmptyValue
from executor.templates.quoting import Quoting
from executor.templates.render import (
    References,
    RenderError,
    Variables,
    references,
    render,
    render_condition,
)
from executor.templates.sandbox import MissingField, TenantFields

T = TypeVar("T")

# The limit on the average rendering. Without it, a slow template and thousands of tenants would take hours.
_SECONDS_PER_RENDERING = 0.005
_FAULTS_REPORTED = 20

ONLY_SCHEDULED = "only a plan that a schedule submits has `firing`; try it with `executor schedule trigger`"


@dataclass
class TemplateCheck:
    """Checks the templates of one plan, and reports their problems to `source`.

    `tenants` is always a map from a position in the tenant list to the tenant. Once a template exceeds a
    limit, the methods raise TooLarge, so that no further template is tried.
    """

    source: Source
    # The variables, except `tenant`. `steps` and `secret` have no values until a worker runs the step.
    variables: Variables
    columns: Mapping[str, Column]
    step_ids: set[str] = field(default_factory=set)
    # The hook whose templates these are. A hook has no `tenant`.
    hook: Hook | None = None
    _seconds_left: float = limits.EXPRESSION_SECONDS
    # For each template, the positions of the tenants for which it has rendered without a problem.
    _rendered: dict[tuple[str, Quoting], set[int]] = field(default_factory=dict)

    def for_hook(self, hook: Hook, step_ids: set[str]) -> "TemplateCheck":
        status = {"status": PlanStatus.COMPLETED.value} if hook is Hook.FINALLY else {}
        variables = {**self.variables, "plan": self.variables["plan"] | status}
        return replace(self, variables=variables, step_ids=step_ids, hook=hook, _rendered={})

    def variables_of(self, tenant: Tenant) -> Variables:
        return {**self.variables, "tenant": TenantFields(tenant, self.columns)}

    def check(self, path: KeyPath, template: str, tenants: Mapping[int, Tenant], quoting: Quoting) -> bool:
        """Reports the template's problems. Returns True if it renders for every tenant without a worker."""
        if (used := self._checked_references(path, template)) is None:
            return False
        if used.simple or used.need_a_worker:
            needed, first = used.fields.get("tenant", frozenset()), next(iter(tenants), None)
            tenants = {
                position: tenant
                for position, tenant in tenants.items()
                if position == first or _may_fail(tenant, needed, quoting)
            }
        rendered = self._rendered.setdefault((template, quoting), set())
        tenants = {position: tenant for position, tenant in tenants.items() if position not in rendered}
        values = self._render_for(path, used, tenants, quoting, partial(render, template, quoting=quoting))
        rendered.update(values)
        return len(values) == len(tenants) and not used.need_a_worker

    def values(
        self, path: KeyPath, template: str, tenants: Mapping[int, Tenant], make: Callable[[Variables], T]
    ) -> dict[int, T] | None:
        """Returns what `make` gives for each tenant, leaving out those for which it fails.

        Returns None if the template needs a value that only a worker has.
        """
        if (used := self._checked_references(path, template)) is None:
            return {}
        values = self._render_for(path, used, tenants, Quoting.NONE, make, keep=True)
        return None if used.need_a_worker else values

    def select(self, path: KeyPath, when: str, tenants: Mapping[int, Tenant]) -> Mapping[int, Tenant]:
        """Returns the tenants for which a stage with this `when` may run."""
        runs = self.values(path, when, tenants, partial(render_condition, when))
        return (
            tenants if runs is None else {position: tenants[position] for position in runs if runs[position]}
        )

    def coincide(self, value: Any, tenants: Mapping[int, Tenant]) -> bool:
        """Tells whether two tenants agree in every field that `value` reads, and so render it alike."""
        used = [references(template).fields for _, template in templates_in(value, ())]
        read = [fields["tenant"] for fields in used if "tenant" in fields]
        reads_unknown_fields = not all(read)
        reads_the_id = any("id" in names for names in read)
        reads_outputs = any("steps" in fields for fields in used)
        if reads_unknown_fields or reads_the_id or reads_outputs:
            return False
        names = sorted(frozenset[str]().union(*read))
        values = {repr([field_of(tenant, name) for name in names]) for tenant in tenants.values()}
        return len(values) < len(tenants)

    def _render_for(
        self,
        path: KeyPath,
        used: References,
        tenants: Mapping[int, Tenant],
        quoting: Quoting,
        make: Callable[[Variables], Any],
        *,
        keep: bool = False,
    ) -> dict[int, Any]:
        values: dict[int, Any] = {}
        lacking, failed = dict[str, list[int]](), dict[str, list[int]]()
        for alike in _group_alike(used, tenants):
            tenant = tenants[alike[0]]
            try:
                value = self.timed(path, partial(make, self.variables_of(tenant)))
                values |= dict.fromkeys(alike, value if keep else None)
            except RenderError as error:
                cause = _cause(error, used, tenant, quoting)
                if isinstance(cause, MissingField):
                    lacking.setdefault(str(cause), []).extend(alike)
                elif isinstance(error.__cause__, PastLimit):
                    self.source.report(path, f"{error} (for {self.name(alike, tenants)})")
                    raise TooLarge from None
                elif cause:
                    failed.setdefault(str(cause), []).extend(alike)
        for name, positions in lacking.items():
            hint = nearest(name, tenants[min(positions)])
            self.source.report(path, f"tenant.{name} is missing for {self.name(positions, tenants)}; {hint}")
        for message, positions in list(failed.items())[:_FAULTS_REPORTED]:
            self.source.report(path, f"{message} (for {self.name(positions, tenants)})")
        return values

    def timed(self, path: KeyPath, make: Callable[[], T]) -> T:
        """Calls `make`, and charges its CPU time to the plan's allowance for templates."""
        if self._seconds_left < 0:
            limit = f"{_SECONDS_PER_RENDERING * 1000:g} ms"
            self.source.report(
                path, f"the plan's templates take longer than the limit of {limit} each; simplify them"
            )
            raise TooLarge
        began = time.thread_time()
        try:
            return make()
        finally:
            self._seconds_left += _SECONDS_PER_RENDERING - (time.thread_time() - began)

    def _checked_references(self, path: KeyPath, template: str) -> References | None:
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
        names = {*self.variables, "tenant"}
        if self.hook and "tenant" in used.fields:
            yield f"`{self.hook}` runs once for the whole plan, so it has no `tenant`"
        for name in sorted(used.fields.keys() - names):
            yield ONLY_SCHEDULED if name == "firing" else f"unknown name '{name}'; {nearest(name, names)}"
        for step in sorted(used.fields.get("steps", frozenset()) - self.step_ids):
            yield f"no earlier step has the id '{step}'; {nearest(step, self.step_ids)}"
        for name in sorted({"vars", "plan", "firing"} & names):
            known: Collection[str] = self.variables[name]
            for key in sorted(used.fields.get(name, frozenset()) - used.guarded - set(known)):
                yield f"there is no {name}.{key}; {nearest(key, known)}"

    def name(self, positions: list[int], tenants: Mapping[int, Tenant]) -> str:
        """Names the first three of these tenants for a message, each with its file and line."""
        if self.hook:
            return f"`{self.hook}`"
        named = []
        for position in sorted(positions)[:3]:
            file, line = self.source.locate(("tenants", position))
            named.append(tenants[position]["id"] + (f" ({file}:{line})" if line else ""))
        return ", ".join(named) + (f" and {len(positions) - 3:,} more" if len(positions) > 3 else "")


def _may_fail(tenant: Tenant, needed: frozenset[str], quoting: Quoting) -> bool:
    """Tells whether the tenant lacks a needed field, or has a value that the quoting may refuse."""
    if quoting is Quoting.JSON or not needed <= tenant.keys():
        return True
    return quoting.needs_values and not all(
        type(tenant[name]) is str and tenant[name].strip(". ") for name in needed
    )


def _group_alike(used: References, tenants: Mapping[int, Tenant]) -> list[list[int]]:
    """Groups the tenants that agree in every field that a template reads. Each group is rendered once."""
    if used.tenant_fields is None or "id" in used.tenant_fields:
        return [[position] for position in tenants]
    groups: dict[str, list[int]] = {}
    names = {spelling for name in used.tenant_fields for spelling in (name, snake_case(name))}
    for position, tenant in tenants.items():
        groups.setdefault(repr([tenant.get(name, ...) for name in names]), []).append(position)
    return list(groups.values())


def _cause(error: RenderError, used: References, tenant: Tenant, quoting: Quoting) -> Exception | None:
    """Returns the error to report, or None if it may be due to a value that only a worker has."""
    if isinstance(error.__cause__, MissingField):
        return error.__cause__
    if not used.need_a_worker:
        return error
    for name in sorted(
        map(TenantFields(tenant).spelling, used.fields.get("tenant", frozenset()) - used.guarded)
    ):
        if name not in tenant:
            return MissingField(name)
        if quoting.needs_values and is_blank(tenant[name]):
            return EmptyValue(f"tenant.{name}")
    return None
