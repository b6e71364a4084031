"""A worker's secrets, and their removal from whatever is stored or shown."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from executor.application.checking.templates import templates_in
from executor.application.templates import references
from executor.domain.spec import Change, StepSpec

REDACTED = "[secret]"
_PREFIX = "EXECUTOR_SECRET_"
# A sealed secret is its form, a digest and its name, between two of these.
# Where data has this character it is doubled, so data cannot name a secret.
_SEAL = "\ue000"
_SEALED = re.compile(f"{_SEAL}(?:(?P<form>.)(?P<digest>.{{8}})(?P<name>.*?))??{_SEAL}")
_AS_NUMBER = "n"
# What escaping makes of the characters between two words: other such characters, and the codes after them.
_CODES = (
    r"(?:(?<=\\)|(?<=5C))(?:u\w{4}|x\w\w|[bfnrt])",
    r"(?<=%)(?:25)*[0-9A-Fa-f]{2}",
    r"(?<=[&#;])\w{2,8}(?=;)",
)
_ESCAPED = f"(?:[^A-Za-z0-9]|{'|'.join(_CODES)}){{1,200}}?"
_TELLING_LETTERS, _MOST_WORDS = 8, 500

# The secrets that a plan uses. None stands for a name that an expression computes.
Named = frozenset[str | None]


class MissingSecret(Exception):
    """This worker lacks a secret."""


def secrets_named(change: Change) -> Named:
    return secrets_in([change.all_steps, [stage.when for stage in change.stages]])


def secrets_in(specs: Any) -> Named:
    return frozenset(name for _, template in templates_in(specs, ()) for name in references(template).secrets)


def writes_secret(spec: StepSpec, change: Change) -> bool:
    """The step is sensitive, uses a secret, or reads a sensitive step's output."""
    used = [references(template) for _, template in templates_in(spec, ())]
    read = {id for it in used for id in it.fields.get("steps", ())}
    return bool(
        spec.get("sensitive") or any(it.secrets for it in used) or (read and read & change.sensitive_ids)
    )


def variables_of(named: Named) -> set[str]:
    return {_PREFIX + name for name in named if name is not None}


class Secrets:
    def __init__(self, environment: Mapping[str, str], where: str = "on the worker") -> None:
        self._where = where
        self._values = {
            name.removeprefix(_PREFIX): value
            for name, value in environment.items()
            if name.startswith(_PREFIX)
        }

    def get(self, name: str) -> str:
        if name not in self._values:
            raise MissingSecret(f"{_PREFIX}{name} is not set {self._where}")
        return self._values[name]

    def lacking(self, named: Named) -> list[str]:
        return sorted(variables_of(named.difference(self._values)))

    def redact(self, text: str, more: Iterable[str] = ()) -> str:
        """`more` are other values to treat as secrets."""
        values = sorted({*self._values.values(), *more}, key=len, reverse=True)
        patterns = [pattern for value in values for pattern in _patterns(value, text)]
        return re.sub("|".join(patterns), REDACTED, text) if patterns else text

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
    in_url, in_json = quote(value, safe=""), json.dumps(value, ensure_ascii=False)[1:-1]
    return [
        *(value, in_url, quote_plus(value), json.dumps(value)[1:-1], repr(value)[1:-1], in_json),
        *(
            quote(value),
            quote(in_url),
            in_json.replace("/", r"\/"),
            json.dumps(in_json, ensure_ascii=False)[1:-1],
        ),
    ]


def _patterns(value: str, text: str) -> list[str]:
    """Those that may find the value in the text. Escaping, however often, leaves its letters and digits."""
    patterns = [
        re.escape(form) for form in sorted(set(_forms(value)), key=len, reverse=True) if form and form in text
    ]
    words = re.findall(r"[A-Za-z0-9]+", value)
    if (
        sum(map(len, words)) >= _TELLING_LETTERS
        and len(words) <= _MOST_WORDS
        and all(it in text for it in words)
    ):
        patterns.append(_ESCAPED.join(words))
    return patterns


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
