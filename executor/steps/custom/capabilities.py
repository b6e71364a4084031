"""What a worker registers of its custom steps, so that a plan can be checked without their modules.

Workers store each type's JSON Schema in Redis. The schema of the newest worker is used, and a type that has
been removed stays listed.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar, NoReturn

from pydantic import TypeAdapter, ValidationError

from executor.domain.model import Flaw, invalid_fields
from executor.domain.schema import json_schema
from executor.domain.values import nearest, snake_case
from executor.steps.base import COMMON, BaseStep, Deferred, Effect
from executor.steps.context import RunContext
from executor.steps.custom.adapter import Custom, Foreign, path_fields

# These are the Python types for JSON's. A CSV cell is text, and pydantic may convert it to any of them.
_LAX: dict[str, Any] = {"integer": int, "number": float, "boolean": bool, "string": str | float}


def capability_of(cls: type[Custom]) -> dict[str, Any]:
    return {"schema": json_schema(cls.own), "effect": cls.own_effect}


def from_capability(capability: dict[str, Any]) -> type[BaseStep]:
    names = {"own_schema": capability["schema"], "own_effect": Effect(capability["effect"])}
    names["name_fields"] = path_fields(capability["schema"])
    return type("Registered", (Registered,), {"__module__": __name__, **names})


class Registered(Foreign):
    """A custom step type of which only the schema is known here. It can be checked, but not run."""

    own_schema: ClassVar[dict[str, Any]]

    def run(self, context: RunContext) -> NoReturn:
        raise LookupError(f"only a worker that has the step type {self.type} can run it")

    def _check(self, resources: object) -> None:
        if flaws := list(self._flaws()):
            raise invalid_fields(flaws)

    def _flaws(self) -> Iterator[Flaw]:
        known = {snake_case(name): name for name in self.own_schema.get("properties", {})}
        given = {known.get(snake_case(key), key): value for key, value in self._fields.items()}
        for key in given.keys() - known.values():
            yield (key,), f"unknown key; {nearest(snake_case(key), {*known.values(), *COMMON})}"
        for key in self.own_schema.get("required", ()):
            if key not in given:
                yield (key,), "is required"
        ready = {key: value for key, value in given.items() if not isinstance(value, Deferred)}
        # Python's `re` may refuse a pattern that pydantic accepts.
        with suppress(re.error):
            for error in _lax_validator({**self.own_schema, "required": []}).iter_errors(ready):
                yield tuple(error.path), f"{error.message:.300}"


def _lax_validator(schema: dict[str, Any]) -> Any:
    """Returns a JSON Schema validator that accepts whatever pydantic would convert, such as "5" for 5."""
    # jsonschema is slow to import, and few commands need it.
    from jsonschema import Draft202012Validator, validators

    def check_type(validator: Any, kind: str, value: object, schema: object) -> Any:
        with suppress(KeyError, TypeError, ValidationError):
            TypeAdapter(_LAX[kind]).validate_python(value)
            return ()
        return Draft202012Validator.VALIDATORS["type"](validator, kind, value, schema)

    return validators.extend(Draft202012Validator, {"type": check_type})(schema)  # type: ignore[no-untyped-call]
