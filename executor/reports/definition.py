"""Prepares a plan's definition for a report, which is read by more people than the plan is."""

import re
from collections.abc import Callable
from typing import Any

from executor.domain.spec import PlanDefinition, StepSpec
from executor.domain.values import snake_case
from executor.steps.base import COMMON, BaseStep
from executor.steps.built_in import BUILT_IN
from executor.templates.find import templates_in
from executor.templates.render import references

_HIDDEN = "[hidden]"
_CREDENTIAL_NAME = re.compile(
    r"(?:\A|[_-])(?:pass(?:word|wd|phrase)|pgpassword|secret|token|bearer|authorization|cookie"
    r"|(?:api|access|secret|private)[_-]?key)\Z"
)
# Matches a value that only says where the credential comes from, such as `Bearer {{ secret('API') }}`.
_REFERENCE = re.compile(r"(?:(?i:bearer|basic|token) )?\{\{[^{}]*\}\}")
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^/\s{]+(?=@)")


def shown_definition(definition: PlanDefinition) -> dict[str, Any]:
    """Returns the keys that differ from their defaults. Templates are not rendered, so no secret is read.

    A plan should have no credential in plain text. If it has one under a telling name, that is hidden.
    So are the values of a sensitive step, and the variables that those read.
    """
    written = definition.model_dump(mode="json", exclude_defaults=True, exclude={"folder", "columns"})
    written["stages"] = [{"name": stage["name"], **stage} for stage in written["stages"]]
    for name in _sensitive_vars(definition):
        written["vars"][name] = _hidden(written["vars"][name])
    return {name: _without_credentials(value) for name, value in written.items()}


def _sensitive_vars(definition: PlanDefinition) -> set[str]:
    private: list[Any] = []
    for spec in definition.all_steps:
        if spec.get("sensitive"):
            _map_private(spec, BUILT_IN.get(spec["type"], BaseStep), private.append)
    read = [references(template).fields.get("vars") for _, template in templates_in(private, ())]
    # A template that names no variable may read any.
    named = {name for names in read if names is not None for name in names or definition.vars}
    return named & definition.vars.keys()


def _map_private(spec: StepSpec, cls: type[BaseStep], change: Callable[[Any], Any]) -> StepSpec:
    """Applies `change` to each field that does not merely say where or how the step acts."""
    changed = dict(spec)
    for key, value in spec.items():
        if (name := snake_case(key)) in cls.parts and isinstance(value, dict):
            changed[key] = _map_private(value, cls.parts[name], change)
        elif name not in COMMON and name not in cls.public_fields:
            changed[key] = change(value)
    return changed


def _hidden(value: Any) -> Any:
    """Keeps the shape of the value, and its references."""
    if isinstance(value, dict):
        return {key: _hidden(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_hidden, value))
    says_nothing = value is None or isinstance(value, bool) or _REFERENCE.fullmatch(str(value).strip())
    return value if says_nothing else _HIDDEN


def _without_credentials(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        if value.get("sensitive") and isinstance(value.get("type"), str):
            value = _map_private(value, BUILT_IN.get(value["type"], BaseStep), _hidden)
        return {key: _without_credentials(inner, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [_without_credentials(inner, name) for inner in value]
    if _CREDENTIAL_NAME.search(snake_case(name).lower()) and value and value is not True:
        return value if _REFERENCE.fullmatch(str(value).strip()) else _HIDDEN
    return _URL_PASSWORD.sub(rf"\1{_HIDDEN}", value) if isinstance(value, str) else value
