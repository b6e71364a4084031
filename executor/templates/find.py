"""Finds the templates in the data of a plan."""

from collections.abc import Iterator
from typing import Any

from executor.domain.source import KeyPath
from executor.templates.quoting import Quoting
from executor.templates.render import is_template, references


def reads_outputs(specs: Any) -> bool:
    return any("steps" in references(template).fields for _, template in templates_in(specs, ()))


def templates_in(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    return ((at, template) for at, template, _ in quoted_templates_in(value, path, Quoting.NONE))


def quoted_templates_in(
    value: Any, path: KeyPath, quoting: Quoting
) -> Iterator[tuple[KeyPath, str, Quoting]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from quoted_templates_in(key, (*path, key), Quoting.NAME)
            yield from quoted_templates_in(item, (*path, key), quoting)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from quoted_templates_in(item, (*path, index), quoting)
    elif is_template(value):
        yield path, value, quoting
