"""Prepares a plan's definition for a report, which is read by more people than the plan is."""

import re
from typing import Any

from executor.domain.spec import PlanDefinition
from executor.domain.values import snake_case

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
    """
    written = definition.model_dump(mode="json", exclude_defaults=True, exclude={"folder", "columns"})
    written["stages"] = [{"name": stage["name"], **stage} for stage in written["stages"]]
    return {name: _without_credentials(value) for name, value in written.items()}


def _without_credentials(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _without_credentials(inner, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [_without_credentials(inner, name) for inner in value]
    if _CREDENTIAL_NAME.search(snake_case(name).lower()) and value and value is not True:
        return value if _REFERENCE.fullmatch(str(value).strip()) else _HIDDEN
    return _URL_PASSWORD.sub(rf"\1{_HIDDEN}", value) if isinstance(value, str) else value
