"""Checks a whole plan."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from executor.domain import limits
from executor.domain.cells import columns_of
from executor.domain.errors import InvalidPlan, by_place
from executor.domain.hook import Hook
from executor.domain.model import explain
from executor.domain.source import Source, TooLarge
from executor.domain.spec import PlanDefinition, PlanFields, Tenant
from executor.domain.storable import plain_copy
from executor.domain.values import as_text, nearest, snake_case, snake_keys
from executor.domain.window import Window
from executor.planfile.checks.gates import check_gates
from executor.planfile.checks.selection import Narrowing, TenantSelection, pop_criteria
from executor.planfile.checks.sharing import check_groups, nested, queues_of
from executor.planfile.checks.stages import StageCheck
from executor.planfile.checks.templates import ONLY_SCHEDULED, TemplateCheck
from executor.planfile.checks.tenant_source import TenantSource
from executor.planfile.checks.tenants import check_tenants, names_a_file, narrowed
from executor.planfile.checks.waves import check_waves
from executor.planfile.checks.window import windows_of
from executor.planfile.views import SelectionView
from executor.settings import Settings
from executor.steps.context import PlanInfo, variables_for
from executor.steps.effects import lasting, undo_specs
from executor.steps.types import StepTypes
from executor.templates.find import reads_outputs, templates_in
from executor.templates.render import RenderError, is_template, render


@dataclass(frozen=True)
class CheckedPlan:
    definition: PlanDefinition
    # The selected tenants. With `behind`, there may be none.
    tenants: list[Tenant]
    # The plan as written, before the submitter's settings filled it in.
    written: str
    # Whether the tenants came from a URL or a database. If so, they are left out of the digest.
    fetched: bool
    warnings: list[str]
    # The warnings about what a rollback cannot take back.
    beyond_undo: list[str]
    # Whether an undo reads steps' outputs. If so, outputs must be kept as long as the journals are.
    undo_reads_outputs: bool
    # The queue name for each tenant's id, if the plan has a `queue`.
    queues: dict[str, str]
    # The window for each tenant's id, if the plan has a `window`.
    windows: dict[str, Window]
    # The tenants before `behind` left any out. The digest has these, as they stay the same while a plan runs.
    matching: list[Tenant]
    # The selectors and their counts, if there are any.
    selectors: dict[str, object]
    selection: SelectionView | None
    # The warnings about the selection, and about its waves.
    selection_warnings: list[str]
    # The warnings about what the plan needs, and no running worker has.
    lacking: list[str] = field(default_factory=list)

    @property
    def summary(self) -> dict[str, object]:
        plan = {"name": self.definition.name, "version": self.definition.version, "total": len(self.tenants)}
        return {**plan, "listed": self.selection.listed, **self.selectors} if self.selection else plan

    def digest(self) -> str:
        """Returns a hash that shows whether a repeated idempotency key comes with the same plan."""
        tenants = "" if self.fetched else json.dumps(self.matching, sort_keys=True)
        return hashlib.sha256((self.written + tenants).encode()).hexdigest()


def check_plan(
    source: Source,
    vars: Mapping[str, Any],
    types: StepTypes,
    settings: Settings,
    fetcher: TenantSource,
    narrowing: Narrowing,
) -> CheckedPlan:
    """Checks the plan. Raises InvalidPlan, which lists every problem."""
    checked = None
    if isinstance(source.data, dict):
        with suppress(TooLarge):
            checked = _check(source, vars, types, settings, fetcher, narrowing)
    else:
        source.report((), "a plan is a map with name, version, tenants and stages")
    if source.problems or checked is None:
        raise InvalidPlan(by_place(source.problems))
    return checked


def _check(
    source: Source,
    vars: Mapping[str, Any],
    types: StepTypes,
    settings: Settings,
    fetcher: TenantSource,
    narrowing: Narrowing,
) -> CheckedPlan | None:
    data = dict(source.data)
    listed = data.pop(next((key for key in data if snake_case(str(key)) == "tenants"), None), None)
    criteria = pop_criteria(data, source)
    data = plain_copy(data, (), source, limits.SPEC_BYTES)
    _override_vars(data, plain_copy(dict(vars), ("vars",), source, limits.SPEC_BYTES), source)
    written = json.dumps(data, sort_keys=True)
    _render_version(data, source)
    given = snake_keys(data)
    for key in ("name", "vars") if source.firing else ():
        if any("firing." in text for _, text in templates_in(given.get(key), ())):
            source.warnings.append(f"`{key}` is never a template, so `firing` stays there as it is written")

    plan = PlanInfo("0" * 16, as_text(given.get("name")), as_text(given.get("version")))
    variables = variables_for(plan, _vars_in(given), {}, {}, None, source.firing)
    if fetched := isinstance(listed, dict) and not names_a_file(listed):
        listed = listed if source.id_field is None else {**snake_keys(listed), "id": source.id_field}
        written += json.dumps(listed, default=str)
        listed = fetcher.read(listed, variables, source)
    tenants = check_tenants(listed, source)
    columns = columns_of(tenants.values())
    known = list(tenants.values())
    if source.only and tenants:
        named = narrowed(tenants, source.only)
        known, tenants = list((tenants | named).values()), named
        if fetched:
            written += json.dumps(source.only)
    selecting = TenantSelection(criteria, narrowing, source, fetched)
    matching = selecting.matching(tenants, known)
    tenants, selection = selecting.still_behind(matching, tenants.values(), plan.name, plan.version)
    written += selecting.written
    data["behind"] = selecting.behind
    templates = TemplateCheck(source, variables, columns)
    if isinstance(stages := given.get("stages"), list) and len(stages) <= limits.STAGES:
        StageCheck(types, settings, templates).check(given, stages, tenants)

    if "max_concurrency" not in given:
        data["max_concurrency"] = settings.max_concurrency
    try:
        definition = PlanDefinition(
            **dict(PlanFields.model_validate(data)),
            firing=source.firing,
            columns=columns,
            folder=source.folder,
        )
    except ValidationError as invalid:
        for path, message in explain(invalid):
            source.report(path, message)
        return None
    _check_requires(definition, source)
    wave_warnings = check_waves(definition, list(tenants.values()), known, source)
    check_gates(definition, tenants, templates, types)
    check_groups(definition, tenants, templates)
    definition = nested(definition, tenants.values(), source)
    queues = queues_of(definition.queue, tenants, templates)
    windows = windows_of(definition, tenants, templates)
    if source.problems:
        return None
    undo_reads = reads_outputs(undo_specs(definition, types))
    beyond_undo = list(_beyond_undo(definition, types))
    warnings = [
        *selecting.warnings,
        *wave_warnings,
        *source.warnings,
        *_ending_with_before(definition, types),
        *beyond_undo,
    ]
    return CheckedPlan(
        definition,
        list(tenants.values()),
        written,
        fetched,
        warnings,
        beyond_undo,
        undo_reads,
        queues,
        windows,
        list(matching.values()),
        selecting.details,
        selection,
        [*selecting.warnings, *wave_warnings] if selection else [],
    )


def _check_requires(definition: PlanDefinition, source: Source) -> None:
    if set(definition.requires.get(definition.name, ())) == {definition.version}:
        source.report(
            ("requires", definition.name),
            f"is this plan's own version, so no tenant could be brought to {definition.version}; "
            "name the version before it",
        )


def _ending_with_before(definition: PlanDefinition, types: StepTypes) -> Iterator[str]:
    for spec in definition.before.steps if definition.before else ():
        if types.of(spec).lasts_for_task:
            yield f"before: `{spec['type']}` stops when `before` ends, and so before any tenant starts"


def _vars_in(given: dict[str, Any]) -> dict[str, Any]:
    return declared if isinstance(declared := given.get("vars"), dict) else {}


def _render_version(data: dict[str, Any], source: Source) -> None:
    for key, version in data.items():
        if snake_case(key) != "version" or not is_template(version):
            continue
        try:
            if source.firing:
                data[key] = as_text(
                    render(version, {"firing": source.firing, "vars": _vars_in(snake_keys(data))})
                )
            elif "firing" in version:
                source.report((key,), ONLY_SCHEDULED)
        except RenderError as error:
            source.report((key,), str(error))


def _beyond_undo(definition: PlanDefinition, types: StepTypes) -> Iterator[str]:
    for stage in definition.stages:
        if stage.irreversible:
            yield f"stage {stage.name} is irreversible: a tenant that has begun it cannot be rolled back"
            continue
        for spec in [] if stage.rollback or not stage.needs_rollback else lasting(stage.steps, types):
            effect = f"{stage.name}: {types.describe(spec)}"
            yield f"a rollback cannot undo stage {effect}; the stage has no `rollback` steps"
    for hook, steps in definition.hook_stages.items():
        if steps.irreversible:
            yield f"`{hook}` is irreversible: a plan that has begun it cannot be wholly rolled back"
        elif hook is not Hook.FINALLY and steps.needs_rollback and not steps.rollback:
            for spec in lasting(steps.steps, types):
                yield f"a rollback cannot undo {hook}: {types.describe(spec)}; it has no `rollback` steps"


def _override_vars(data: dict[str, Any], overrides: dict[str, Any], source: Source) -> None:
    if not overrides:
        return
    declared = snake_keys(data).get("vars") or data.setdefault("vars", {})
    if not isinstance(declared, dict):
        return
    # An unknown name is refused: after a misspelt override, the plan would roll out the old value.
    mentioned = set(re.findall(r"vars\W{1,3}(\w+)", json.dumps(data)))
    for name in sorted(overrides.keys() - declared.keys() - mentioned):
        source.report(
            ("vars",), f"the plan has no variable '{name}'; {nearest(name, {*declared, *mentioned})}"
        )
    for name, value in overrides.items():
        try:
            declared[name] = _as_declared_type(declared.get(name), value)
        except ValueError:
            kind = {bool: "true or false", list: "a JSON list"}.get(type(declared[name]), "a JSON map")
            source.report(("vars", name), f"the override must be {kind}, like the value that it replaces")


def _as_declared_type(declared: object, value: object) -> object:
    """Converts text from the command line to the declared value's type. As text, `false` would be true."""
    if not isinstance(value, str):
        return value
    if isinstance(declared, bool):
        return TypeAdapter(bool).validate_python(value)
    if isinstance(declared, list | dict):
        return TypeAdapter(type(declared)).validate_python(from_json(value, allow_inf_nan=False))
    if isinstance(declared, int | float) and re.fullmatch(r"-?(0|[1-9]\d{0,99})(\.\d+)?", value, re.ASCII):
        return json.loads(value) if str(json.loads(value)) == value else value
    return value
