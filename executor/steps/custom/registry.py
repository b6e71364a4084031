"""Registers custom steps with `@step`, and imports the modules that define them."""

import inspect
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from typing import TypeVar

from executor.domain.errors import BadInput
from executor.domain.values import snake_case
from executor.steps.base import COMMON
from executor.steps.built_in import BUILT_IN
from executor.steps.custom.adapter import Custom, adapt
from executor.steps.custom.public import Step

S = TypeVar("S", bound=type[Step])

_registered: dict[str, type[Custom]] = {}


def step(name: str) -> Callable[[S], S]:
    """Registers a Step class as the step type `name`."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{0,99}", name):
        raise TypeError('Name the step with letters, digits and "_", as in @step("migrate").')

    def register(cls: S) -> S:
        if objection := _objection(snake_case(name), cls):
            raise TypeError(f"@step({name!r}): {objection}.")
        _registered[snake_case(name)] = adapt(cls)
        return cls

    return register


def _objection(name: str, cls: type[Step]) -> str | None:
    """Returns the reason why the class cannot be registered, or None."""
    if not (isinstance(cls, type) and issubclass(cls, Step)) or inspect.isabstract(cls):
        return "it takes a subclass of Step that has a `run` method"
    if name in BUILT_IN:
        return "that is a built-in step type"
    if name in _registered and (other := _full_name(_registered[name].own)) != _full_name(cls):
        return f"{other} has that name already"
    if taken := sorted(COMMON & cls.model_fields.keys()):
        return f"every step has the key `{taken[0]}`, so a field cannot have that name"
    lazy = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if any(is_lazy(method) for is_lazy in lazy for method in (cls.run, cls.undo)):
        return "`run` and `undo` must be plain methods, not async ones or generators"
    return None


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


@cache
def modules(include: Sequence[str]) -> tuple[str, ...]:
    """Returns the modules with custom steps: those in `include`, and those that packages declare."""
    return (*include, *(point.module for point in entry_points(group="executor.steps")))


def custom_types(include: Sequence[str]) -> Mapping[str, type[Custom]]:
    _import_all(modules(include))
    return _registered


@cache
def _import_all(names: tuple[str, ...]) -> None:
    if names and (here := os.getcwd()) not in sys.path:  # noqa: PTH109
        # The folder goes last, so that a `workers` package in it does not hide Executor's.
        sys.path.append(here)
    for name in names:
        try:
            import_module(name)
        except Exception as error:  # A module may raise anything.
            raise BadInput(f"The module {name}, with custom steps, cannot be imported: {error!r}") from error
