"""A worker's secrets, and their removal from whatever is stored or shown."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from executor.application.checking.templates import templates_in
from executor.application.templates import references
from executor.domain.spec import Change

_PREFIX = "EXECUTOR_SECRET_"
# Stands on both sides of a sealed secret. Where data has it, it is doubled, so data cannot name a secret.
_SEAL = "\ue000"


class MissingSecret(Exception):
    """This worker lacks a secret."""


def variables_needed(change: Change) -> set[str]:
    """The variables of the secrets that a plan names."""
    templates = templates_in([[stage.when, stage.steps] for stage in change.stages], ())
    return {_PREFIX + name for _, template in templates for name in references(template).secrets}


class Secrets:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._values = {
            name.removeprefix(_PREFIX): value
            for name, value in environment.items()
            if name.startswith(_PREFIX)
        }
        self._labels = {_SEAL: ""} | {
            form: f"{index}{name}"
            for name, value in self._values.items()
            for index, form in reversed(list(enumerate(_forms(value))))
            if form
        }
        self._pattern = re.compile("|".join(map(re.escape, sorted(self._labels, key=len, reverse=True))))

    def get(self, name: str) -> str:
        if name not in self._values:
            raise MissingSecret(f"{_PREFIX}{name} is not set on the worker")
        return self._values[name]

    def redact(self, text: str) -> str:
        return self._pattern.sub(lambda found: "[secret]" if self._labels[found[0]] else found[0], text)

    def seal(self, data: Any) -> Any:
        """Put its name in place of each secret, so that the data can be stored and still read back whole."""
        return _replace(data, self._pattern, lambda found: _SEAL + self._labels[found[0]] + _SEAL)

    def unseal(self, data: Any) -> Any:
        return _replace(
            data,
            re.compile(f"{_SEAL}(?:(\\d)(.*?))?{_SEAL}"),
            lambda found: _forms(self.get(found[2]))[int(found[1])] if found[1] else _SEAL,
        )


def _forms(value: str) -> list[str]:
    """The ways in which a target or an error message may echo a value. Stored outputs rely on their order."""
    value = value.strip()
    return [value, quote(value, safe=""), quote_plus(value), json.dumps(value)[1:-1], repr(value)[1:-1]]


def _replace(data: Any, pattern: re.Pattern[str], by: Callable[[re.Match[str]], str]) -> Any:
    if isinstance(data, str):
        return pattern.sub(by, data)
    if isinstance(data, list):
        return [_replace(item, pattern, by) for item in data]
    if isinstance(data, dict):
        return {_replace(key, pattern, by): _replace(item, pattern, by) for key, item in data.items()}
    return data
