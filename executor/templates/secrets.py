"""A worker's secrets, and their removal from whatever is stored or shown."""

import hashlib
import json
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from executor.domain.cells import is_number
from executor.domain.data import read_json
from executor.domain.spec import PlanDefinition, StepSpec
from executor.domain.text import plain
from executor.domain.values import SpeltNumber, as_text
from executor.templates.echoes import Echo, Sought, forms, sought
from executor.templates.find import templates_in
from executor.templates.render import references

REDACTED = "[secret]"
_PREFIX = "EXECUTOR_SECRET_"
# A sealed secret is its form, a digest and its name, between two of these characters. The character is
# doubled wherever data contains it, so that data cannot pose as a sealed secret.
_SEAL = "\ue000"
_SEALED = re.compile(f"{_SEAL}(?:(?P<form>.)(?P<digest>.{{8}})(?P<name>.*?))??{_SEAL}")
_AS_NUMBER = "n"
# A derived value cannot be looked up by name, so it is encrypted, with its secrets as the key. The seal's
# name is then their names and the cipher text, joined by `=`, which no environment variable's name contains.
_ENCRYPTED, _ENCRYPTED_NUMBER = "e", "f"
# The ledger's JSON would store `1.10` as 1.1. This form keeps the spelling as its name, and is not a secret.
_SPELT = _SEAL + "s" + "0" * 8

# Values that are derived from secrets, each with the names of those secrets.
Derived = dict[str, frozenset[str]]
# The names of the secrets that a plan uses. None means a name that an expression computes.
Named = frozenset[str | None]


class MissingSecret(Exception):
    """This worker lacks a secret."""


def secrets_named(definition: PlanDefinition) -> Named:
    return secrets_in(definition.templated)


def secrets_in(specs: Any) -> Named:
    return frozenset(name for _, template in templates_in(specs, ()) for name in references(template).secrets)


def writes_secret(spec: StepSpec, definition: PlanDefinition, marked: Iterable[str] = ()) -> bool:
    """Tells whether the step is sensitive, uses a secret, or reads a sensitive or `marked` step's output."""
    used = [references(template) for _, template in templates_in(spec, ())]
    read = {id for reference in used for id in reference.fields.get("steps", ())}
    return bool(
        spec.get("sensitive")
        or any(reference.secrets for reference in used)
        or (read and read & definition.sensitive_ids.union(marked))
    )


def variables_of(named: Named) -> set[str]:
    return {_PREFIX + name for name in named if name is not None}


def lacking_in(environment: Mapping[str, str], variables: Iterable[str]) -> list[str]:
    """Returns the variables that are unset or blank, worded for a message.

    A blank one counts because CI systems set a missing secret to ''.
    """
    return [
        f"{name} (it is empty)" if name in environment else name
        for name in sorted(variables)
        if not environment.get(name, "").strip()
    ]


@dataclass
class _Found:
    """A stretch of text that gives away the secrets of these names."""

    start: int
    end: int
    names: frozenset[str]


class Secrets:
    def __init__(self, environment: Mapping[str, str], where: str = "on the worker") -> None:
        self._where = where
        self._variables = {name: value for name, value in environment.items() if name.startswith(_PREFIX)}
        self._values = {
            name.removeprefix(_PREFIX): value for name, value in self._variables.items() if value.strip()
        }

    def get(self, name: str) -> str:
        if name not in self._values:
            variable = f"{_PREFIX}{name}"
            state = "empty" if variable in self._variables else "not set"
            raise MissingSecret(f"{variable} is {state} {self._where}")
        return self._values[name]

    @property
    def names(self) -> list[str]:
        return list(self._values)

    def lacking(self, named: Named) -> list[str]:
        return lacking_in(self._variables, variables_of(named))

    def redact(self, text: str, more: Iterable[str] = ()) -> str:
        """Replaces every secret in the text with REDACTED, and likewise the values in `more`."""
        values = [(value, frozenset[str]()) for value in self.all_sought(more)]
        return _replace(text, _find(values, text), lambda _: REDACTED, str)

    def redact_data(self, data: Any, more: Iterable[str] = ()) -> Any:
        """Like `redact`, for each text and number in JSON data."""
        if not (values := [(value, frozenset[str]()) for value in self.all_sought(more)]):
            return data

        def redact(value: object) -> object:
            text = as_text(value) if is_number(value) else value
            if isinstance(text, str) and (found := _find(values, text)):
                return _replace(text, found, lambda _: REDACTED, str)
            return value

        return _map(redact, data)

    def all_sought(self, more: Iterable[str]) -> list[Sought]:
        """Returns what to search for, to find any of the worker's secrets or of the values in `more`."""
        values = {*self._values.values(), *more}
        # Logs and failures are made plain before they are searched.
        return [sought(value) for value in {*values, *map(plain, values)}]

    def held_in(self, texts: Iterable[str], named: Named, derived: Derived) -> frozenset[str]:
        """Returns the names of the plan's secrets that the texts give away."""
        values = self._sought(named, derived)
        return frozenset(name for text in texts for found in _find(values, text) for name in found.names)

    def seal(self, data: Any, named: Named, derived: Derived | None = None) -> Any:
        """Replaces the plan's secrets, and values derived from them, so that the data can be stored."""
        values = self._sought(named, derived or {})

        def seal(value: object) -> object:
            if isinstance(value, str):
                return _replace(
                    value,
                    _find(values, value),
                    lambda found: self._label(value[found.start : found.end], found.names),
                    lambda rest: rest.replace(_SEAL, _SEAL * 2),
                )
            if values and is_number(value):
                text = as_text(value)
                if names := [names for known, names in values if text in known.forms]:
                    return self._label(text, names[0], number=True)
            return f"{_SPELT}{value.text}{_SEAL}" if isinstance(value, SpeltNumber) else value

        return _map(seal, data)

    def unseal(self, data: Any, derived: Derived | None = None) -> Any:
        """Reverses `seal`, and adds the data's derived values to `derived`. Raises MissingSecret."""

        def unseal(value: object) -> object:
            if not isinstance(value, str) or _SEAL not in value:
                return value
            if value.startswith(_SPELT):
                return SpeltNumber(value.removeprefix(_SPELT).removesuffix(_SEAL))
            text = _SEALED.sub(
                lambda sealed: self._restore(sealed, {} if derived is None else derived), value
            )
            was_number = value.startswith((_SEAL + _AS_NUMBER, _SEAL + _ENCRYPTED_NUMBER))
            return read_json(text) if was_number else text

        return _map(unseal, data)

    def _sought(self, named: Named, derived: Derived) -> list[tuple[Sought, frozenset[str]]]:
        own = {value: frozenset([name]) for name, value in self._values.items() if {name, None} & named}
        return [(sought(value), names) for value, names in {**derived, **own}.items() if names]

    def _label(self, text: str, names: frozenset[str], *, number: bool = False) -> str:
        for name in sorted(names):
            if text in (echoes := forms(value := self._values[name])):
                return f"{_SEAL}{_AS_NUMBER if number else echoes.index(text)}{_digest(value)}{name}{_SEAL}"
        key, data = self._key(sorted(names)), text.encode(errors="surrogatepass")
        # AES-SIV takes no nonce, so state that has not changed is sealed to the same text.
        cipher = urlsafe_b64encode(AESSIV(key).encrypt(data, None)).decode().rstrip("=")
        form = _ENCRYPTED_NUMBER if number else _ENCRYPTED
        return f"{_SEAL}{form}{_digest(key.hex())}{'='.join([*sorted(names), cipher])}{_SEAL}"

    def _restore(self, sealed: re.Match[str], derived: Derived) -> str:
        form, name = sealed["form"], sealed["name"]
        if not form:
            return _SEAL
        if form not in (_ENCRYPTED, _ENCRYPTED_NUMBER):
            _check_digest(value := self.get(name), sealed["digest"], [name])
            return forms(value)[0 if form == _AS_NUMBER else int(form)]
        *names, cipher = name.split("=")
        _check_digest((key := self._key(names)).hex(), sealed["digest"], names)
        text = AESSIV(key).decrypt(urlsafe_b64decode(cipher + "=="), None).decode(errors="surrogatepass")
        derived.setdefault(text, frozenset(names))
        return text

    def _key(self, names: list[str]) -> bytes:
        return hashlib.sha256(json.dumps([self.get(name).strip() for name in names]).encode()).digest()


def mask_sealed(data: Any) -> Any:
    """Puts REDACTED in place of each secret in sealed data. Unlike `unseal`, this needs no secret."""

    def mask(value: object) -> object:
        if not isinstance(value, str) or _SEAL not in value:
            return value
        if value.startswith(_SPELT):
            return read_json(value.removeprefix(_SPELT).removesuffix(_SEAL))
        return _SEALED.sub(lambda sealed: REDACTED if sealed["form"] else _SEAL, value)

    return _map(mask, data)


def _find(values: list[tuple[Sought, frozenset[str]]], text: str) -> list[_Found]:
    """Returns the matches in order. Overlapping ones are merged, so that no piece of either is left."""
    if not values:
        return []
    echo, merged = Echo(text), list[_Found]()
    spans = [_Found(*span, names) for value, names in values for span in echo.spans(value)]
    for found in sorted(spans, key=lambda found: found.start):
        if merged and found.start < (last := merged[-1]).end:
            last.end, last.names = max(last.end, found.end), last.names | found.names
        else:
            merged.append(found)
    return merged


def _replace(
    text: str, spans: list[_Found], hide: Callable[[_Found], str], keep: Callable[[str], str]
) -> str:
    parts, done = [], 0
    for found in spans:
        parts += [keep(text[done : found.start]), hide(found)]
        done = found.end
    return "".join(parts) + keep(text[done:])


def _check_digest(value: str, digest: str, names: list[str]) -> None:
    if _digest(value) != digest:
        raise MissingSecret(f"{' or '.join(_PREFIX + name for name in names)} has changed on the worker")


def _digest(value: str) -> str:
    return hashlib.sha256(ascii(value.strip()).encode()).hexdigest()[:8]


def _map(convert: Callable[[object], object], data: Any) -> Any:
    if isinstance(data, list):
        return [_map(convert, item) for item in data]
    if isinstance(data, dict):
        return {convert(key): _map(convert, item) for key, item in data.items()}
    return convert(data)
