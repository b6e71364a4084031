"""Looks up a step's type by name, and puts questions about the step to that type."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from executor.broker.calls import Recall
from executor.domain.spec import StepSpec
from executor.domain.superseding import Subject
from executor.domain.values import snake_keys
from executor.steps.base import BaseStep, Effect
from executor.steps.context import RunContext
from executor.templates.budget import one_budget
from executor.templates.find import templates_in
from executor.templates.render import RenderError, Variables, references

Classes = Mapping[str, type[BaseStep]]


class StepTypes:
    """The known step types. Each source is called only for a name that the earlier sources lack."""

    def __init__(self, resources: object, *sources: Callable[[], Classes]) -> None:
        self.resources, self._sources = resources, sources

    def find(self, name: str) -> type[BaseStep] | None:
        for source in self._sources:
            if found := source().get(name):
                return found
        return None

    def names(self) -> set[str]:
        return {name for source in self._sources for name in source()}

    def of(self, spec: StepSpec) -> type[BaseStep]:
        if (found := self.find(spec["type"])) is None:
            raise LookupError(f"the step type {spec['type']} is not known here")
        return found

    def effect(self, spec: StepSpec) -> Effect:
        return self.of(spec).effect(snake_keys(spec))

    def has_undo(self, spec: StepSpec) -> bool:
        return self.of(spec).has_undo(snake_keys(spec))

    def recall(self, spec: StepSpec, variables: Variables, context: RunContext) -> Recall:
        cls = self.of(spec)
        return cls.recall(_Rendered(cls, snake_keys(spec), variables), context, self.resources)

    def describe(self, spec: StepSpec) -> str:
        return self.of(spec).describe(snake_keys(spec))

    def describe_as_run(self, spec: StepSpec, variables: Variables) -> str:
        """Describes the step with its public fields rendered.

        A field stays as it is written if it reads a secret or an output, or may differ each time.
        """
        cls, fields = self.of(spec), snake_keys(spec)
        shown = dict(fields)
        for key in cls.public_fields & fields.keys():
            read = [references(template) for _, template in templates_in(fields[key], ())]
            if not any(used.need_a_worker or used.by_chance for used in read):
                with suppress(RenderError):
                    shown[key] = cls.render_field(key, fields, variables)
        return cls.describe(shown)

    def subjects(
        self, spec: StepSpec, variables: Variables, rendered: StepSpec | None = None
    ) -> list[Subject] | None:
        """Returns what the step acts on, or None if that depends on a variable which has no value yet.

        The fields that this renders are added to `rendered`, for `render` to reuse.
        """
        # An unknown type is a custom one, and those use the base class's answer.
        cls = self.find(spec["type"]) or BaseStep
        if not cls.effect(fields := snake_keys(spec)).changes_tenant:
            return []
        try:
            return cls.subjects(_Rendered(cls, fields, variables, rendered))
        except RenderError:
            return None

    def why_never_started(self, spec: StepSpec, variables: Variables, timeout: float) -> str | None:
        """Returns None if the step's type has no message of its own, or if the step is sensitive."""
        if spec.get("sensitive"):
            return None
        cls = self.of(spec)
        try:
            return cls.why_never_started(_Rendered(cls, snake_keys(spec), variables), timeout, self.resources)
        except RenderError:
            return None

    def writes_elsewhere(self, spec: StepSpec) -> bool:
        """Tells whether the step journals a write to a named connection, rather than the ledger's Redis."""
        if (cls := self.find(spec["type"])) is None or self.effect(spec) is not Effect.JOURNALLED:
            return False
        parts = [snake_keys(spec), *(snake_keys(snake_keys(spec).get(name)) for name in cls.parts)]
        return any(part.get("connection") for part in parts)

    def announcement(self, spec: StepSpec) -> StepSpec:
        return self.of(spec).announcement(snake_keys(spec))

    def validate(self, fields: StepSpec) -> BaseStep:
        return self.of(fields).from_fields(fields, self.resources)

    def render(self, spec: StepSpec, variables: Variables, rendered: StepSpec | None = None) -> StepSpec:
        cls, known = self.of(spec), rendered or {}
        with one_budget():
            return {
                key: known[key] if key in known else cls.render_field(key, spec, variables) for key in spec
            }


class _Rendered(Mapping[str, Any]):
    """A step's fields, each rendered only when it is read. The others may need outputs of later steps."""

    def __init__(
        self, cls: type[BaseStep], fields: StepSpec, variables: Variables, rendered: StepSpec | None = None
    ) -> None:
        self._cls, self._fields, self._variables = cls, fields, variables
        self._rendered = {} if rendered is None else rendered

    def __getitem__(self, key: str) -> Any:
        self._rendered[key] = value = self._cls.render_field(key, self._fields, self._variables)
        return value

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self._fields else default

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)
