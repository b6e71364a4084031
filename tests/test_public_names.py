"""Users' code depends on each line of public_names.txt. Add names, fields and optional parameters only.

To write the file anew: python -m tests.test_public_names
"""

import dataclasses
import inspect
from enum import Enum
from importlib import import_module
from pathlib import Path
from typing import Unpack, get_args, get_origin

from pydantic import BaseModel

import executor

PINNED = Path(__file__).with_name("public_names.txt")
MODULES = ("executor", "executor.ack", "executor.api", "executor.renewal", "executor.testing")
# Only Executor makes these.
GIVEN = ("Subscription", "Renewal")
INTERNAL = ("model_config", "other_keys", "limited")


def test_the_public_names_and_signatures_stay_as_they_are():
    assert list(public_names()) == PINNED.read_text().splitlines()


def public_names():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            yield from _lines(f"{module.__name__}.{name}", getattr(module, name))
    client = executor.Client("memory://")
    parts = {name: part for name, part in vars(client).items() if not name.startswith("_")}
    for name, part in {**parts, "schedules.of_source()": client.schedules.of_source("a", "b")}.items():
        yield from _members(f"executor.Client.{name}", type(part))


def _lines(name, value):
    if not isinstance(value, type):
        yield name + _signature(value)
    elif issubclass(value, Enum):
        yield f"{name}: {' '.join(member.value for member in value)}"
        yield from _members(name, value)
    elif issubclass(value, Exception):
        bases = [base.__name__ for base in value.__mro__[1:-3] if not base.__name__.startswith("_")]
        signature = _signature(value) if value is executor.StepError else ""
        yield f"{name}{signature}: {' '.join(bases) or 'Exception'}"
    else:
        yield name + ("" if issubclass(value, BaseModel) or value.__name__ in GIVEN else _signature(value))
        yield from _fields(name, value, {value})
        yield from _members(name, value)


def _fields(name, cls, above):
    """With those of the objects inside it that have no public name of their own."""
    if issubclass(cls, BaseModel):
        fields = {key: field.annotation for key, field in cls.model_fields.items()}
    else:
        fields = (
            {field.name: field.type for field in dataclasses.fields(cls)}
            if dataclasses.is_dataclass(cls)
            else {}
        )
    if fields:
        yield f"{name}: {' '.join(fields)}"
    for key, annotation in fields.items():
        for inner in _classes_in(annotation):
            if inner not in above and inner.__name__ not in executor.__all__:
                yield from _fields(f"{name}.{key}", inner, {*above, inner})


def _classes_in(annotation):
    inside = [cls for argument in get_args(annotation) for cls in _classes_in(argument)]
    return [annotation] if isinstance(annotation, type) else inside


def _members(name, cls):
    ours = [base for base in reversed(cls.__mro__) if base.__module__.startswith("executor")]
    members = {key: member for base in ours for key, member in vars(base).items()}
    data = {*getattr(cls, "__members__", ()), *getattr(cls, "__dataclass_fields__", ()), *INTERNAL}
    for key, member in sorted(members.items()):
        if key in ("__enter__", "__iter__", "__bool__") or not (key.startswith("_") or key in data):
            yield f"{name}.{key}{_signature(member) if inspect.isfunction(member) else ''}"


def _signature(function):
    """Without annotations, whose text differs between versions of Python."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if get_origin(parameter.annotation) is Unpack:
            keys = get_args(parameter.annotation)[0].__annotations__
            parameters += [inspect.Parameter(key, parameter.KEYWORD_ONLY, default=...) for key in keys]
        else:
            plain = parameter.default is parameter.empty or isinstance(
                parameter.default, str | float | int | tuple | None
            )
            parameters.append(
                parameter.replace(annotation=parameter.empty, default=parameter.default if plain else ...)
            )
    return str(inspect.Signature(parameters)).replace("Ellipsis", "...")


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in public_names()))
