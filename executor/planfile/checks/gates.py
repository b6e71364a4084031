"""Checks a plan's gates."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from importlib.util import find_spec
from typing import Any, cast

from pydantic import ValidationError

from executor.domain import limits
from executor.domain.gates.spec import GateSpec
from executor.domain.model import explain
from executor.domain.plan.waves import Wave, deal
from executor.domain.source import KeyPath
from executor.domain.spec import PlanDefinition, Tenant
from executor.domain.values import format_duration, snake_keys
from executor.gates.compare import LEAST_CHANGED, LEAST_CONTROLS, NEEDS_SCIPY
from executor.gates.evidence import Unreadable
from executor.gates.prometheus import Prometheus, Server
from executor.gates.query import LOOKBACK, check_size, flaw_in, read_query
from executor.gates.rendering import RENDERINGS, reads_tenant
from executor.planfile.checks.templates import TemplateCheck
from executor.steps.discovery.service import NacosService
from executor.steps.targets import Targets
from executor.steps.types import StepTypes
from executor.templates.find import templates_in
from executor.templates.quoting import Quoting
from executor.templates.render import is_template, references, render

_ASK_SECONDS = 3
_ID_SUFFIX = re.compile(r"[._-]?(?:id|uuid|name|slug)$")


def check_gates(
    definition: PlanDefinition, tenants: Mapping[int, Tenant], templates: TemplateCheck, types: StepTypes
) -> None:
    if not (definition.all_gates and tenants):
        return
    waves, dealt = deal(definition, list(tenants.values()))
    positions = {tenant["id"]: position for position, tenant in tenants.items()}
    for path, gate in _with_paths(definition, templates):
        watched = [
            index for index in range(len(waves)) if any(gate is own for own in definition.gates_of(index))
        ]
        # A gate is rendered for the tenants of all waves so far, and for its controls.
        size = len(dealt) if gate.compare or not watched else waves[watched[-1]].stop
        covered = {positions[tenant["id"]]: tenant for tenant in dealt[:size]}
        check = _GateCheck(definition, gate, path, covered, templates, cast(Targets, types.resources))
        if queries := check.queries():
            templates.source.warnings += _warnings(definition, gate, queries, waves, watched)


def _with_paths(definition: PlanDefinition, templates: TemplateCheck) -> Iterator[tuple[KeyPath, GateSpec]]:
    """Yields every gate, and reports a name that a list has twice."""
    lists: list[tuple[KeyPath, list[GateSpec]]] = [(("gates",), definition.gates)]
    lists += [(("waves", index, "gates"), wave.gates) for index, wave in enumerate(definition.waves)]
    for path, gates in lists:
        for index, gate in enumerate(gates):
            if any(other.name == gate.name for other in gates[:index]):
                templates.source.report((*path, index, "name"), f"another gate is named '{gate.name}'")
            yield (*path, index), gate


@dataclass
class _GateCheck:
    definition: PlanDefinition
    gate: GateSpec
    path: KeyPath
    tenants: Mapping[int, Tenant]
    templates: TemplateCheck
    targets: Targets

    def queries(self) -> list[str]:
        """Reports the gate's faults. Returns its different queries, or none if it has a fault."""
        problems = self.templates.source.problems
        known = len(problems)
        rendered = {key: self._render(key, value) for key, value in self._fields.items()}
        if len(problems) > known:
            return []
        renderings = {
            repr([values[position] for values in rendered.values() if values]): position
            for position in self.tenants
        }
        if len(renderings) > RENDERINGS:
            limit = f"{len(renderings):,} different queries, and the limit is {RENDERINGS}"
            self._report(
                (), f"the tenants' fields make {limit}; ask for all at once, as in `sum by (tenant) (...)`"
            )
            return []
        queries = []
        for position in renderings.values():
            fields = {key: values[position] for key, values in rendered.items() if values}
            queries.append(query := fields.pop("query"))
            self._check_query(query, self._server(fields))
            if len(problems) > known:
                return []
        return queries

    @property
    def _fields(self) -> dict[str, Any]:
        return {"query": self.gate.query, **self.gate.server_fields}

    def _render(self, key: str, value: Any) -> Mapping[int, Any] | None:
        """Returns the field for each tenant, or None if only a worker can render it."""
        path, quoting = (*self.path, key), Server.quoting.get(key, Quoting.PROMQL)
        found = list(templates_in(value, path))
        if not found:
            return dict.fromkeys(self.tenants, value)
        problems = self.templates.source.problems
        known = len(problems)
        for at, template in found:
            self.templates.check(at, template, self.tenants, quoting)
        if len(problems) > known:
            return None
        used = [references(template) for _, template in found]
        if key == "query" and used[0].need_a_worker:
            self._report((key,), "a query can read `vars`, `plan` and `tenant`, but no secret and no output")
            return None
        shared = {
            snake_keys(step).get("id")
            for step in (self.definition.before.steps if self.definition.before else ())
        }
        if any(reference.fields.get("steps", frozenset()) - shared for reference in used):
            self._report((key,), "a gate can read only the outputs of `before`")
        joined = " ".join(template for _, template in found)
        return self.templates.values(path, joined, self.tenants, partial(render, value, quoting=quoting))

    def _server(self, rendered: Mapping[str, Any]) -> Server | None:
        """Checks the keys that say where to ask. Returns None unless the server can be asked from here."""
        written = self.gate.server_fields
        # A map that only a worker can render is checked as it is written, unless its keys are templates too.
        maps = {
            key: value
            for key, value in written.items()
            if isinstance(value, dict) and not any(map(is_template, value))
        }
        try:
            server = Server.model_validate({**maps, **rendered}, context=self.targets)
        except ValidationError as invalid:
            for field, message in explain(invalid):
                self._report(field, message)
            return None
        return server if rendered.keys() == written.keys() else None

    def _check_query(self, query: str, server: Server | None) -> None:
        """The server is asked only about a query that the parser refuses, since it may know more syntax."""
        try:
            check_size(query)
        except ValueError as error:
            self._report(("query",), str(error))
            return
        if (flaw := flaw_in(query)) and not (server and self._is_accepted(query, server)):
            self._report(("query",), f"bad query: {flaw}")
        elif read_query(query).reach > limits.DURATION_SECONDS * 1000:
            self._report(("query",), f"a query reads at most {format_duration(limits.DURATION_SECONDS)} back")
        elif meant := _misspelt_label(self.gate, query):
            self._report(
                ("query",),
                f"the query groups by `{meant}`, but the gate's `label` is `{self.gate.label}`; "
                "use the label that holds a tenant's id in both",
            )

    def _is_accepted(self, query: str, server: Server) -> bool:
        # Discovery needs the ledger, which checking a plan does not open.
        if isinstance(self.targets.services.get(server.service or ""), NacosService):
            return False
        try:
            Prometheus(server, self.targets, min(self.gate.timeout, _ASK_SECONDS)).query(query)
        except Unreadable:
            return False
        return True

    def _report(self, path: KeyPath, message: str) -> None:
        self.templates.source.report((*self.path, *path), message)


def _other_groups(gate: GateSpec, query: str) -> list[str]:
    """Returns the labels that the query groups by, if its answer cannot tell the tenants apart."""
    labels = read_query(query).grouped_by
    return [] if gate.label in labels or reads_tenant(gate) else sorted(labels)


def _misspelt_label(gate: GateSpec, query: str) -> str | None:
    """Returns a label of the query that seems meant for the tenant's id, as `tenant_id` and `tennant` do."""
    names = ["tenant", _ID_SUFFIX.sub("", gate.label.lower())]
    for label in _other_groups(gate, query):
        if get_close_matches(_ID_SUFFIX.sub("", label.lower()), names, cutoff=0.8):
            return label
    return None


def _warnings(
    definition: PlanDefinition,
    gate: GateSpec,
    queries: Sequence[str],
    waves: Sequence[Wave],
    watched: Sequence[int],
) -> Iterator[str]:
    reach = max(read_query(query).reach for query in queries) / 1000 + gate.lag
    if reach > LOOKBACK / 1000 and any(waves[index].bake < reach for index in watched):
        yield f"gate {gate.name} reads {format_duration(reach)} back, so its waves bake at least that long"
    if labels := _other_groups(gate, queries[0]):
        yield (
            f"gate {gate.name} groups by {', '.join(labels)} and not by its `label`, {gate.label}, "
            "so each series counts for the whole fleet"
        )
    if not gate.compare:
        return
    if find_spec("scipy") is None:
        yield f"gate {gate.name}: {NEEDS_SCIPY}"
    total = waves[-1].stop
    too_small = [
        index
        for index in watched
        if waves[index].size < LEAST_CHANGED or total - waves[index].stop < LEAST_CONTROLS
    ]
    for index in watched:
        where = f"wave {waves[index].name}" if waves[index].name else "a plan without waves"
        if index not in too_small and not definition.waves[index].shuffle:
            yield f"gate {gate.name} compares {where}, which is no random sample; give it `shuffle: true`"
        elif index in too_small and (too_small == watched or not gate.has_bounds):
            judge = "only `max` and `min` judge it" if gate.has_bounds else "it will wait for `approve`"
            needs = f"{LEAST_CHANGED} tenants and {LEAST_CONTROLS} in later waves"
            yield f"gate {gate.name} cannot compare {where}, which takes {needs}; {judge}"
