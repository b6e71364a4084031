"""A worker's secrets, and their removal from whatever is stored or shown."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from executor.application.checking.templates import templates_in
from executor.application.templates import references
from executor.domain.spec import Change

_PREFIX = "EXECUTOR_SECRET_"
# A sealed secret is its form, a digest and its name, between two of these.
# Where data has this character it is doubled, so data cannot name a secret.
_SEAL = "\ue000"
_SEALED = re.compile(f"{_SEAL}(?:(?P<form>.)(?P<digest>.{{8}})(?P<name>.*?))??{_SEAL}")
_AS_NUMBER = "n"

# The secrets that a plan uses. None stands for a name that an expression computes.
Named = frozenset[str | None]


class MissingSecret(Exception):
    """This worker lacks a secret."""


def secrets_named(change: Change) -> Named:
    stages = [[stage.when, stage.steps, stage.rollback] for stage in change.stages]
    return secrets_in([change.preflight, stages, change.after_rollback])


def secrets_in(specs: Any) -> Named:
    return frozenset(name for _, template in templates_in(specs, ()) for name in references(template).secrets)


def variables_of(named: Named) -> set[str]:
    return {_PREFIX + name for name in named if name is not None}


class Secrets:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._values = {
            name.removeprefix(_PREFIX): value
            for name, value in environment.items()
            if name.startswith(_PREFIX)
        }
        self._any = _any_of(form for value in self._values.values() for form in _forms(value))

    def get(self, name: str) -> str:
        if name not in self._values:
            raise MissingSecret(f"{_PREFIX}{name} is not set on the worker")
        return self._values[name]

    def lacking(self, named: Named) -> list[str]:
        return sorted(variables_of(named.difference(self._values)))

    def redact(self, text: str) -> str:
        return self._any.sub("[secret]", text)

    def seal(self, data: Any, named: Named) -> Any:
        """Put its name in place of each of the plan's secrets, so that the data can be stored."""
        labels = {_SEAL: ""}
        for name, value in self._values.items():
            if name in named or None in named:
                for index, form in enumerate(_forms(value)):
                    labels.setdefault(form, f"{index}{_digest(value)}{name}")
        pattern = _any_of(labels)

        def seal(value: object) -> object:
            if isinstance(value, str):
                return pattern.sub(lambda found: _SEAL + labels[found[0]] + _SEAL, value)
            if type(value) in (int, float) and (label := labels.get(json.dumps(value))):
                return _SEAL + _AS_NUMBER + label[1:] + _SEAL
            return value

        return _map(seal, data)

    def unseal(self, data: Any) -> Any:
        """Raises MissingSecret."""

        def unseal(value: object) -> object:
            if not isinstance(value, str):
                return value
            text = _SEALED.sub(self._restore, value)
            return json.loads(text) if value.startswith(_SEAL + _AS_NUMBER) else text

        return _map(unseal, data)

    def _restore(self, sealed: re.Match[str]) -> str:
        if not sealed["form"]:
            return _SEAL
        value = self.get(sealed["name"])
        if _digest(value) != sealed["digest"]:
            raise MissingSecret(f"{_PREFIX}{sealed['name']} has changed on the worker")
        return _forms(value)[0 if sealed["form"] == _AS_NUMBER else int(sealed["form"])]


def _forms(value: str) -> list[str]:
    """The ways in which a target or an error message may echo a value. Stored outputs rely on their order."""
    value = value.strip()
    return [value, quote(value, safe=""), quote_plus(value), json.dumps(value)[1:-1], repr(value)[1:-1]]


def _digest(value: str) -> str:
    return hashlib.sha256(ascii(value.strip()).encode()).hexdigest()[:8]


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(filter(None, texts), key=len, reverse=True))) or "(?!)")


def _map(convert: Callable[[object], object], data: Any) -> Any:
    if isinstance(data, list):
        return [_map(convert, item) for item in data]
    if isinstance(data, dict):
        return {convert(key): _map(convert, item) for key, item in data.items()}
    return convert(data)
