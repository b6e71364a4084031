"""Checks the steps of each stage. It goes on past faults, so that one message can list them all."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from executor.application.checking.source import KeyPath
from executor.application.checking.templates import TemplateCheck, templates_in
from executor.application.step import Deferred, Step, StepTypes
from executor.application.templates import RenderError, is_template
from executor.domain.model import explain
from executor.domain.spec import StageSpec, StepSpec, Tenant
from executor.domain.values import as_text, format_duration, nearest, parse_duration, snake_case


def snake_keys(written: Any) -> dict[str, Any]:
    return {snake_case(key): value for key, value in written.items()} if isinstance(written, dict) else {}


@dataclass
class StageCheck:
    types: StepTypes
    # For each step type, the fields that the settings supply.
    defaults: Mapping[str, StepSpec]
    templates: TemplateCheck

    def check(self, stages: list[Any], tenants: Mapping[int, Tenant]) -> None:
        """Report the faults in `stages`, and fill in their steps' defaults."""
        names = set()
        for index, stage in enumerate(map(snake_keys, stages)):
            path = ("stages", index)
            if (name := as_text(stage.get("name", index))) in names:
                self._report((*path, "name"), f"another stage is named '{name}'")
            names.add(name)
            running = tenants
            if isinstance(when := stage.get("when"), str | int):
                running = self.templates.select((*path, "when"), as_text(when), tenants)
            if isinstance(specs := stage.get("steps"), list):
                steps = [self._step((*path, "steps", at), spec, running) for at, spec in enumerate(specs)]
                self._check_fit(path, stage.get("timeout"), [step for step in steps if step])

    def _step(self, path: KeyPath, spec: Any, tenants: Mapping[int, Tenant]) -> Step | None:
        if not isinstance(spec, dict) or not self._normalise(path, spec):
            return None
        fields = {key: self._sample(path, spec, key, tenants) for key in spec}
        if (id := spec.get("id")) is not None:
            if as_text(id) in self.templates.step_ids:
                self._report((*path, "id"), f"another step has the id '{id}'")
            self.templates.step_ids.add(as_text(id))
            fields["id"] = id
        try:
            return self.types.validate(fields)
        except ValidationError as invalid:
            for place, message in explain(invalid):
                self._report((*path, *place), message)
            return None

    def _normalise(self, path: KeyPath, spec: StepSpec) -> bool:
        for key in [key for key in spec if snake_case(key) in ("type", "id") and snake_case(key) not in spec]:
            spec[snake_case(key)] = spec.pop(key)
        type = snake_case(as_text(spec.get("type", "")))
        if type not in self.types.classes:
            fault = f"unknown step type '{type}'" if type else "is required"
            self._report((*path, "type"), f"{fault}; {nearest(type, self.types.classes)}")
            return False
        given = snake_keys(spec)
        spec.update({key: value for key, value in self.defaults.get(type, {}).items() if key not in given})
        spec["type"] = type
        return True

    def _sample(self, path: KeyPath, spec: StepSpec, key: str, tenants: Mapping[int, Tenant]) -> Any:
        """A field as the first tenant will get it."""
        value = spec[key]
        ready = [self.templates.check(at, text, tenants) for at, text in templates_in(value, (*path, key))]
        if not ready:
            return value
        if all(ready) and tenants:
            scope = self.templates.scope_of(next(iter(tenants.values())))
            try:
                return self.types.render_field(spec["type"], key, value, scope)
            except RenderError as error:
                self._report((*path, key), str(error))
        return value if isinstance(value, dict) and not any(map(is_template, value)) else Deferred()

    def _check_fit(self, path: KeyPath, timeout: object, steps: list[Step]) -> None:
        needed = 0.0
        for step in steps:
            with suppress(TypeError):  # Its timing is Deferred.
                least, most = step.waits()
                # Whoever sets a time-out means it to cut polling short. The default must not do so unasked.
                needed += most if timeout is None else least
        with suppress(ValueError):  # A bad duration is reported with the stage's other keys.
            limit = StageSpec.model_fields["timeout"].default if timeout is None else parse_duration(timeout)
            if needed >= limit > 0:
                self._report(
                    (*path, "timeout"),
                    f"the stage's waits take {format_duration(needed)}, which does not fit in its time-out "
                    f"of {format_duration(limit)}; give it a longer `timeout`",
                )

    def _report(self, path: KeyPath, message: str) -> None:
        self.templates.source.report(path, message)
