"""Checks the steps of each stage. It continues after a fault, so that one message can list them all."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from pydantic import ValidationError

from executor.domain.errors import Unreachable
from executor.domain.hook import Hook
from executor.domain.model import explain
from executor.domain.source import KeyPath
from executor.domain.spec import DEFAULT_TIMEOUT, StepSpec, Tenant
from executor.domain.values import as_text, format_duration, nearest, parse_duration, snake_case, snake_keys
from executor.planfile.checks.templates import TemplateCheck
from executor.settings import Settings
from executor.steps.base import COMMON, BaseStep, Deferred, Effect
from executor.steps.targets import Targets
from executor.steps.types import StepTypes
from executor.templates.budget import one_budget
from executor.templates.find import quoted_templates_in, templates_in
from executor.templates.render import RenderError, is_template, render

_SHARED = "several tenants write the same key, field or member, so undoing one of them may undo it for all"


@dataclass
class StageCheck:
    types: StepTypes
    settings: Settings
    templates: TemplateCheck

    def check(self, plan: dict[str, Any], stages: list[Any], tenants: Mapping[int, Tenant]) -> None:
        """Reports the faults in all of a plan's steps, and fills in their defaults."""
        self._check_hook(Hook.BEFORE, plan, self.templates.step_ids)
        for hook in (Hook.AFTER, Hook.FINALLY):
            self._check_hook(hook, plan, set(self.templates.step_ids))
        self._check_preflight(plan.get("preflight"), tenants)
        names, undos = set(), []
        for index, stage in enumerate(map(snake_keys, stages)):
            path = ("stages", index)
            if (name := as_text(stage.get("name", index))) in names:
                self._report((*path, "name"), f"another stage is named '{name}'")
            names.add(name)
            running = tenants
            if isinstance(when := stage.get("when"), str | int):
                running = self.templates.select((*path, "when"), as_text(when), tenants)
            self._check_steps((*path, "steps"), stage.get("steps"), running, stage.get("timeout"))
            self._warn_of_shared_values(name, stage.get("steps"), running)
            undos.append(((*path, "rollback"), stage.get("rollback"), running, stage.get("timeout")))
        # Rollbacks are checked in the order in which they run, so that each sees only the outputs that can
        # exist by then.
        for path_of_undo, specs, running, timeout in [
            *reversed(undos),
            (("after_rollback",), plan.get("after_rollback"), tenants, None),
        ]:
            self._check_rollback(path_of_undo, specs, running, timeout)

    def _check_rollback(
        self, path: KeyPath, specs: Any, tenants: Mapping[int, Tenant], timeout: object
    ) -> None:
        for at, spec in _numbered_steps(specs):
            if flaw := self._type_as_written(spec).flaw_in_rollback(snake_keys(spec)):
                field, message = flaw
                self._report((*path, at, *field), message)
        self._check_steps(path, specs, tenants, timeout)

    def _check_hook(self, hook: Hook, plan: dict[str, Any], step_ids: set[str]) -> None:
        """Checks a hook's steps. They can read the outputs in `step_ids`, to which their ids are added."""
        check = replace(self, templates=self.templates.for_hook(hook, step_ids))
        written, no_tenant = plan.get(hook), {0: {"id": f"({hook})"}}
        if not isinstance(written, dict):
            check._check_steps((hook.value,), written, no_tenant, None)
            return
        keys = snake_keys(written)
        check._check_steps((hook.value, "steps"), keys.get("steps"), no_tenant, keys.get("timeout"))
        if hook is Hook.FINALLY and (keys.get("rollback") or keys.get("irreversible")):
            self._report(
                (hook.value,), "`finally` is never undone, so it takes no `rollback` or `irreversible`"
            )
        check = replace(self, templates=self.templates.for_hook(hook, set(step_ids)))
        check._check_rollback((hook.value, "rollback"), keys.get("rollback"), no_tenant, keys.get("timeout"))

    def _check_preflight(self, specs: Any, tenants: Mapping[int, Tenant]) -> None:
        for at, spec in _numbered_steps(specs):
            if warning := self._type_as_written(spec).warning_in_preflight(snake_keys(spec)):
                self.templates.source.warnings.append(f"preflight[{at}]: {warning}")
        self._check_steps(("preflight",), specs, tenants, None)
        for at, spec in _numbered_steps(specs):
            if self.types.find(as_text(spec.get("type"))) and self.types.effect(spec) is not Effect.NONE:
                self._report(
                    ("preflight", at), f"a preflight only reads, and {self.types.describe(spec)} does not"
                )

    def _warn_of_shared_values(self, stage: str, specs: Any, tenants: Mapping[int, Tenant]) -> None:
        if self.templates.source.problems:
            return
        for at, spec in _numbered_steps(specs):
            locations = self.types.of(spec).locations(snake_keys(spec))
            if any(self.templates.coincide(location, tenants) for location in locations):
                self.templates.source.warnings.append(f"stage {stage}, step {at + 1}: {_SHARED}")

    def _check_steps(self, path: KeyPath, specs: Any, tenants: Mapping[int, Tenant], timeout: object) -> None:
        steps = (self._check_step((*path, at), spec, tenants) for at, spec in _numbered_steps(specs))
        self._check_fit(path, timeout, filter(None, steps))

    def _check_step(self, path: KeyPath, spec: StepSpec, tenants: Mapping[int, Tenant]) -> BaseStep | None:
        if not self._normalise(path, spec):
            return None
        fields = self._sample(path, self.types.of(spec), spec, tenants)
        if (id := spec.get("id")) is not None:
            if as_text(id) in self.templates.step_ids:
                self._report((*path, "id"), f"another step has the id '{id}'")
            self.templates.step_ids.add(as_text(id))
        try:
            # `id` and `sensitive` are checked as written, because the runner reads them without rendering.
            step = self.types.validate(
                fields | {key: spec[key] for key in ("id", "sensitive") if key in spec}
            )
        except ValidationError as invalid:
            for field, message in explain(invalid):
                self._report((*path, *field), message)
            return None
        except Unreachable:  # The workers' names could not be read, which is no fault of the plan.
            raise
        except Exception as error:  # A custom step's validator may raise anything.
            self._report(path, f"checking it raised {error!r}")
            return None
        self._check_setting_names(path, spec, tenants)
        if "sensitive" in spec:
            spec["sensitive"] = step.sensitive
        return step

    def _check_setting_names(self, path: KeyPath, spec: StepSpec, tenants: Mapping[int, Tenant]) -> None:
        """Checks a name such as a database's for every tenant. Validating the step covers only the first."""
        for field, kind in self.types.of(spec).setting_fields.items():
            if not is_template(template := snake_keys(spec).get(field)):
                continue
            at, users = (*path, field), dict[str, list[int]]()
            names = self.templates.values(at, str(template), tenants, partial(render, template))
            for position, name in (names or {}).items():
                users.setdefault(as_text(name), []).append(position)
            for name, positions in users.items():
                try:
                    cast(Targets, self.types.resources).check_name(kind, name)
                except ValueError as error:
                    self._report(at, f"{error} (for {self.templates.name(positions, tenants)})")

    def _type_as_written(self, spec: StepSpec) -> type[BaseStep]:
        """Finds the type of a step that is not normalised yet. `_normalise` reports an unknown one."""
        return self.types.find(snake_case(as_text(snake_keys(spec).get("type")))) or BaseStep

    def _normalise(self, path: KeyPath, spec: StepSpec) -> bool:
        for key in [key for key in spec if snake_case(key) in COMMON and snake_case(key) not in spec]:
            spec[snake_case(key)] = spec.pop(key)
        type = snake_case(as_text(spec.get("type", "")))
        if (cls := self.types.find(type)) is None:
            fault = f"unknown step type '{type}'" if type else "is required"
            self._report((*path, "type"), f"{fault}; {nearest(type, self.types.names())}")
            return False
        cls.fill_defaults(spec, self.settings)
        spec["type"] = type
        return True

    def _sample(
        self, path: KeyPath, cls: type[BaseStep], spec: StepSpec, tenants: Mapping[int, Tenant]
    ) -> StepSpec:
        """Returns the fields as rendered for the first tenant. Those that need a worker are Deferred."""
        fields, variables = dict(spec), self.templates.variables_of(next(iter(tenants.values()), {}))
        ready = []
        for key, value in spec.items():
            if (part := cls.parts.get(snake_case(key))) and isinstance(value, dict):
                fields[key] = self._sample((*path, key), part, value, tenants)
                continue
            found = quoted_templates_in(value, (*path, key), cls.quoting_of(snake_case(key), spec, variables))
            if sound := [self.templates.check(at, text, tenants, quoting) for at, text, quoting in found]:
                fields[key] = Deferred(value)
                if all(sound) and tenants:
                    ready.append(key)
        for key in [key for key in ready if snake_case(key) in cls.refusing_fields]:
            joined = " ".join(template for _, template in templates_in(spec[key], ()))
            values = self.templates.values(
                (*path, key), joined, tenants, partial(cls.render_field, key, spec)
            )
            if len(values or ()) < len(tenants):
                ready.remove(key)
        with one_budget():
            for key in ready:
                try:
                    fields[key] = self.templates.timed(path, partial(cls.render_field, key, spec, variables))
                except RenderError as error:
                    self._report((*path, key), str(error))
        return fields

    def _check_fit(self, path: KeyPath, timeout: object, steps: Iterable[BaseStep]) -> None:
        needed = 0.0
        for step in steps:
            with suppress(TypeError):  # Its timing is Deferred.
                least, most = step.waits()
                # An explicit time-out may be meant to cut polling short. The default one must leave room for
                # all of it.
                needed += most if timeout is None else least
        with suppress(ValueError):  # A bad duration is reported with the stage's other keys.
            limit = DEFAULT_TIMEOUT if timeout is None else parse_duration(timeout)
            if needed >= limit > 0:
                taken, given = format_duration(needed), format_duration(limit)
                fault = f"take {taken}, which does not fit in its time-out of {given}"
                if path[0] == "stages" or path[-1] in ("steps", "rollback"):
                    message = f"the stage's waits {fault}; give it a longer `timeout`"
                    self._report((*path[:-1], "timeout"), message)
                else:
                    self._report(path, f"its waits {fault}")

    def _report(self, path: KeyPath, message: str) -> None:
        self.templates.source.report(path, message)


def _numbered_steps(specs: Any) -> list[tuple[int, StepSpec]]:
    """Returns the steps with their positions. It skips malformed ones, which the plan's model reports."""
    listed = specs if isinstance(specs, list) else []
    return [(at, spec) for at, spec in enumerate(listed) if isinstance(spec, dict)]
