"""Hides a Task's secrets, the values derived from them, and the fields and outputs of sensitive steps."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from executor.domain.spec import PlanDefinition, StepSpec
from executor.steps.context.leased_task import LeasedTask
from executor.steps.context.outputs import Outputs
from executor.steps.context.variables import PlanInfo, variables_for
from executor.telemetry.log_secrets import hiding
from executor.templates.derivation import Derivation, Watcher, leaves
from executor.templates.echoes import SHORTEST
from executor.templates.find import reads_outputs, templates_in
from executor.templates.masking import Masker, OutputMasker
from executor.templates.render import WATCHER, RenderError, Variables, references, render
from executor.templates.secrets import REDACTED, Derived, Named, Secrets, writes_secret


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
    """Keeps secrets out of what one Task stores and shows.

    It also supplies the `variables` of the Task's templates, and so learns which values they derive from
    secrets.
    """

    def __init__(
        self, leased: LeasedTask, definition: PlanDefinition, secrets: Secrets, use: SecretUse
    ) -> None:
        task = leased.task
        status = task.plan_status and task.plan_status.value
        self.plan = plan = PlanInfo(task.plan_id, definition.name, definition.version, status)
        self._definition, self._secrets = definition, secrets
        self._named, self._sensitive_as_written = use.named, use.sensitive_fields
        self._has_secrets = use.possible
        self._derived: Derived = {}
        self._sensitive: set[str] = set()
        # The outputs that `_find_hidden` last rendered the templates with.
        self._searched_outputs: object = None
        self.outputs = Outputs(leased, definition, self.seal, self.unseal, self._redact_data)
        variables = variables_for(
            plan,
            definition.vars,
            leased.task.tenant,
            self.outputs.values,
            secrets.get,
            definition.firing,
            definition.columns,
        )
        self.variables = self._unwatched = variables
        if self._has_secrets:
            self.variables = {**variables, WATCHER: Watcher(self._note_and_store, self._secrets_in)}

    def seal(self, data: Any) -> Any:
        """Takes the secrets out of data that is to be stored."""
        if self._named:
            self._find_hidden()
        return self._secrets.seal(data, self._named, self._derived)

    def unseal(self, data: Any) -> Any:
        """Puts the secrets back into sealed data."""
        return self._secrets.unseal(data, self._derived)

    def mark_sensitive(self, id: str) -> None:
        """Treats the output with this id as a sensitive step's from now on."""
        self.outputs.mark_sensitive(id)

    def shown(self, text: str, length: int) -> str:
        """Returns the text redacted, and cut to `length`."""
        # Redact first: a secret that is cut in two would no longer be found.
        text = self.redact(text)
        return text[:length] + "…" * (len(text) > length)

    def redact(self, text: str) -> str:
        return self._secrets.redact(text, self._hidden()).encode(errors="replace").decode()

    def masker(self) -> OutputMasker:
        """Returns what redacts one text that arrives in chunks."""
        return OutputMasker(Masker(lambda: self._secrets.all_sought(self._hidden())))

    def writes_secret(self, spec: StepSpec, render_step: Callable[[StepSpec, Variables], StepSpec]) -> bool:
        """Tells whether the step writes a secret, or passes on an output in which a target has echoed one."""
        if not self._has_secrets:
            return False
        return writes_secret(spec, self._definition, self.outputs.marked) or (
            reads_outputs(spec) and self._secrets_in(render_step(spec, self.variables)) is not None
        )

    def guarding_log(self) -> AbstractContextManager[None]:
        """Returns a context in which no log line shows what `shown` would hide."""
        return hiding(self._hidden) if self._has_secrets else nullcontext()

    def _redact_data(self, data: Any) -> Any:
        documents = list(_documents(map(self._secrets.get, self._secrets.names)))
        return self._secrets.redact_data(_without(documents, data) if documents else data, self._hidden())

    def _hidden(self) -> Iterable[str]:
        self._find_hidden()
        return [*self._derived, *self._sensitive]

    def _note_and_store(self, derivation: Derivation) -> None:
        """Notes derived values, and stores those that rendering the template again would not give."""
        self._note(derivation)
        if not derivation.repeatable:
            self.outputs.remember(derivation.values)

    def _note(self, derivation: Derivation) -> None:
        for value in derivation.values:
            self._derived[value] = self._derived.get(value) or derivation.secrets

    def _secrets_in(self, output: Any) -> frozenset[str] | None:
        """Returns the names of the secrets in the output, or None if it has nothing to hide.

        The set is empty if the output contains only values of sensitive steps.
        """
        texts = set(leaves(output))
        if names := self._secrets.held_in(texts, self._named, self._derived):
            return names
        credentials, whole = self._worth_hiding(self.outputs.sensitive), "\0".join(texts)
        return frozenset() if any(value in whole for value in credentials) else None

    def _find_hidden(self) -> None:
        """Renders every template of the plan, to learn the values that must be hidden.

        A target may echo what another worker sent it, which this worker has never rendered.
        """
        outputs = self.outputs.all
        if not self._has_secrets or outputs is self._searched_outputs:
            return
        variables = {**self._unwatched, "steps": outputs}
        watched = {**variables, WATCHER: Watcher(self._note, self._secrets_in)}
        found = templates_in(self._definition.templated, ())
        for template in dict.fromkeys(template for _, template in found):
            if references(template).need_a_worker:
                with suppress(RenderError):
                    render(template, watched)
        self._sensitive = self._worth_hiding([self.outputs.sensitive, *self._sensitive_fields(variables)])
        self._searched_outputs = outputs

    def _sensitive_fields(self, variables: Variables) -> Iterator[Any]:
        for value in self._sensitive_as_written:
            # Each template is also rendered alone, because another in the same field may have no value yet.
            for part in [value, *(template for _, template in templates_in(value, ()))]:
                with suppress(RenderError):
                    yield render(part, variables)

    def _worth_hiding(self, data: Any) -> set[str]:
        """Returns the texts in `data`, except very short ones, the tenant's id and the plan's own fields."""
        public = {self._unwatched["tenant"]["id"], *self._unwatched["plan"].values()}
        return {text for text in _texts(data) if len(text.strip()) >= SHORTEST} - public


def _documents(secrets: Iterable[str]) -> Iterator[Any]:
    """Yields the secrets that are JSON, parsed. No search of text finds one that a step has parsed."""
    for secret in secrets:
        with suppress(ValueError, RecursionError):
            if secret.lstrip().startswith(("{", "[")) and (document := json.loads(secret)):
                yield document


def _without(documents: list[Any], data: Any) -> Any:
    if data in documents:
        return REDACTED
    if isinstance(data, dict):
        return {key: _without(documents, item) for key, item in data.items()}
    return [_without(documents, item) for item in data] if isinstance(data, list) else data


def _texts(data: Any) -> Iterator[str]:
    """Yields each text in `data`, and the texts inside any that is JSON."""
    for text in leaves(data):
        yield text
        if text.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                yield from _texts(json.loads(text))
