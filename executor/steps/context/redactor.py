"""What one Task must keep to itself: secrets, values derived from them, and what sensitive steps hold."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from executor.domain.spec import PlanDefinition, StepSpec
from executor.steps.context.leased_task import LeasedTask
from executor.steps.context.outputs import Outputs
from executor.steps.context.variables import PlanInfo, scope_for
from executor.telemetry.log_secrets import hiding
from executor.templates.derivation import Derivation, Watcher, leaves
from executor.templates.echoes import SHORTEST
from executor.templates.find import reads_outputs, templates_in
from executor.templates.render import WATCHER, RenderError, Scope, references, render
from executor.templates.secrets import Derived, Named, Secrets, writes_secret


@dataclass(frozen=True)
class SecretUse:
    """How a plan's steps may come to contain secrets."""

    # The secrets that its templates name.
    named: Named
    # The fields of its sensitive steps that must be redacted, as they are written.
    sensitive_fields: Sequence[Any]
    # False if no step can see a secret, so that nothing needs watching.
    possible: bool


class Redactor:
    """It makes the scope of the Task's templates, and so learns what they derive."""

    def __init__(
        self, leased: LeasedTask, definition: PlanDefinition, secrets: Secrets, use: SecretUse
    ) -> None:
        self.plan = plan = PlanInfo(leased.task.plan_id, definition.name, definition.version)
        self._definition, self._secrets = definition, secrets
        self._named, self._sensitive_as_written = use.named, use.sensitive_fields
        self._has_secrets = use.possible
        self._derived: Derived = {}
        self._sensitive: set[str] = set()
        # The outputs with which the plan's templates were last gone through.
        self._searched_outputs: object = None
        self.outputs = Outputs(leased, definition, self.seal, self.unseal)
        scope = scope_for(
            plan,
            definition.vars,
            leased.task.tenant,
            self.outputs.values,
            secrets.get,
            definition.firing,
            definition.columns,
        )
        self.scope = self._unwatched = scope
        if self._has_secrets:
            self.scope = {**scope, WATCHER: Watcher(self._note_and_store, self._secrets_in)}

    def seal(self, data: Any) -> Any:
        if self._named:
            self._find_hidden()
        return self._secrets.seal(data, self._named, self._derived)

    def unseal(self, data: Any) -> Any:
        return self._secrets.unseal(data, self._derived)

    def mark_sensitive(self, id: str) -> None:
        self.outputs.mark_sensitive(id)

    def shown(self, text: str, length: int) -> str:
        # Redact first: a secret that is cut in two would no longer be found.
        text = self._secrets.redact(text, self._hidden()).encode(errors="replace").decode()
        return text[:length] + "…" * (len(text) > length)

    def writes_secret(self, spec: StepSpec, render_step: Callable[[StepSpec, Scope], StepSpec]) -> bool:
        """Also if it passes on an output in which a target has echoed one."""
        if not self._has_secrets:
            return False
        return writes_secret(spec, self._definition, self.outputs.marked) or (
            reads_outputs(spec) and self._secrets_in(render_step(spec, self.scope)) is not None
        )

    def guarding_log(self) -> AbstractContextManager[None]:
        """Meanwhile, no log line shows what `shown` would hide."""
        return hiding(self._hidden) if self._has_secrets else nullcontext()

    def _hidden(self) -> Iterable[str]:
        self._find_hidden()
        return [*self._derived, *self._sensitive]

    def _note_and_store(self, derivation: Derivation) -> None:
        self._note(derivation)
        if not derivation.repeatable:
            self.outputs.remember(derivation.values)

    def _note(self, derivation: Derivation) -> None:
        for value in derivation.values:
            self._derived[value] = self._derived.get(value) or derivation.secrets

    def _secrets_in(self, output: Any) -> frozenset[str] | None:
        texts = set(leaves(output))
        if names := self._secrets.held_in(texts, self._named, self._derived):
            return names
        credentials, whole = self._worth_hiding(self.outputs.sensitive), "\0".join(texts)
        return frozenset() if any(value in whole for value in credentials) else None

    def _find_hidden(self) -> None:
        """A target may echo what another worker sent it. Rendering every template tells what that was."""
        outputs = self.outputs.all
        if not self._has_secrets or outputs is self._searched_outputs:
            return
        scope = {**self._unwatched, "steps": outputs}
        watched = {**scope, WATCHER: Watcher(self._note, self._secrets_in)}
        specs = [self._definition.all_steps, [stage.when for stage in self._definition.stages]]
        for template in dict.fromkeys(template for _, template in templates_in(specs, ())):
            if references(template).need_a_worker:
                with suppress(RenderError):
                    render(template, watched)
        self._sensitive = self._worth_hiding([self.outputs.sensitive, *self._sensitive_fields(scope)])
        self._searched_outputs = outputs

    def _sensitive_fields(self, scope: Scope) -> Iterator[Any]:
        for value in self._sensitive_as_written:
            # Each template by itself too, because one of them may have no value yet.
            for part in [value, *(template for _, template in templates_in(value, ()))]:
                with suppress(RenderError):
                    yield render(part, scope)

    def _worth_hiding(self, data: Any) -> set[str]:
        public = {self._unwatched["tenant"]["id"], *self._unwatched["plan"].values()}
        return {text for text in _texts(data) if len(text.strip()) >= SHORTEST} - public


def _texts(data: Any) -> Iterator[str]:
    for text in leaves(data):
        yield text
        if text.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                yield from _texts(json.loads(text))
