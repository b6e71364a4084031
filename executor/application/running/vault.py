"""What one Task must keep to itself: the worker's secrets, and what its sensitive steps hold."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from executor.application.checking.templates import templates_in
from executor.application.running.outputs import Outputs
from executor.application.secrets import Named, Secrets
from executor.application.step.base import COMMON, BaseStep
from executor.application.step.types import StepTypes
from executor.application.templates import RenderError, Scope, render
from executor.domain.spec import Change
from executor.domain.values import as_text, snake_keys

# Anything shorter would be found all over a message.
_SHORTEST = 4


@dataclass(frozen=True)
class Vault:
    secrets: Secrets
    named: Named
    change: Change
    scope: Scope
    outputs: Outputs
    types: StepTypes

    def seal(self, data: Any) -> Any:
        return self.secrets.seal(data, self.named)

    def unseal(self, data: Any) -> Any:
        return self.secrets.unseal(data)

    def shown(self, text: str, length: int) -> str:
        # Redact first: a secret that is cut in two would no longer be found.
        text = self.secrets.redact(text, self._sensitive_values()).encode(errors="replace").decode()
        return text[:length] + "…" * (len(text) > length)

    def _sensitive_values(self) -> set[str]:
        specs = [spec for spec in self.change.all_steps if spec.get("sensitive")]
        data = self.outputs.sensitive
        for value in (value for spec in specs for value in _values(spec, self.types.find(spec["type"]))):
            templates = [template for _, template in templates_in(value, ())]
            # Each by itself too, because one of them may have no value yet.
            for part in [value, *templates]:
                with suppress(RenderError):
                    data.append(render(part, self.scope))
        public = {self.scope["tenant"]["id"], *self.scope["plan"].values()}
        return {text for text in _leaves(data) if len(text.strip()) >= _SHORTEST} - public


def _values(spec: dict[str, Any], cls: type[BaseStep] | None) -> Iterator[Any]:
    for key, value in snake_keys(spec).items():
        if cls and key in cls.parts:
            yield from _values(value, cls.parts[key])
        elif key not in COMMON and not (cls and key in cls.public_fields):
            yield value


def _leaves(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _leaves(item)
    elif type(data) in (str, int, float):
        yield (text := as_text(data))
        if text.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                yield from _leaves(json.loads(text))
