"""Copies the files that steps name into the plan, so that what runs is what was submitted."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from executor.domain.source import KeyPath, Source
from executor.domain.values import as_text, snake_case, snake_keys
from executor.planfile.files.text import Unreadable, read_text
from executor.steps.base import BaseStep
from executor.steps.built_in import BUILT_IN
from executor.templates.render import is_template, verbatim


def copy_step_files(source: Source, folder: Path) -> None:
    """Replaces each such field with the file's text. The caller's own data is not changed."""

    def copied(value: Any, path: KeyPath) -> Any:
        if _is_step(path) and isinstance(value, dict):
            return dict(_fields_with_files(value, path, source, folder))
        if _leads_to_steps(path) and isinstance(value, dict):
            return {key: copied(item, (*path, key)) for key, item in value.items()}
        if _leads_to_steps(path) and isinstance(value, list | tuple):
            return [copied(item, (*path, at)) for at, item in enumerate(value)]
        return value

    source.data = copied(source.data, ())


def _names(path: KeyPath) -> list[str | int]:
    return [key if isinstance(key, int) else snake_case(str(key)) for key in path]


def _is_step(path: KeyPath) -> bool:
    match _names(path):
        case ["preflight" | "after_rollback" | "before" | "after" | "finally", int()]:
            return True
        case ["stages", int(), "steps" | "rollback", int()]:
            return True
        case ["before" | "after" | "finally", "steps" | "rollback", int()]:
            return True
    return False


def _leads_to_steps(path: KeyPath) -> bool:
    return _is_step((*path, 0)) or _names(path) in ([], ["stages"]) or _is_step((*path, "steps", 0))


def _fields_with_files(step: dict[Any, Any], path: KeyPath, source: Source, folder: Path) -> Iterator[Any]:
    given = snake_keys({str(key): value for key, value in step.items()})
    file_fields = BUILT_IN.get(snake_case(as_text(given.get("type"))), BaseStep).file_fields
    for key, value in step.items():
        if value is None and snake_case(str(key)) in file_fields.values():
            continue
        if (field := file_fields.get(snake_case(str(key)))) is None or value is None:
            yield key, value
        elif given.get(field) is not None:
            source.report((*path, key), f"give `{field}` or `{key}`, not both")
        elif is_template(value) or not isinstance(value, str | os.PathLike):
            source.report((*path, key), "must be the name of one file, without a template")
        else:
            try:
                # As in psql, a file's line ends do not matter and its braces are plain text.
                yield field, verbatim(read_text(folder / value).replace("\r\n", "\n"))
                source.files.append(str(folder / value))
            except Unreadable as error:
                source.problems.append(error.problem)
                # The plan is refused anyway, and should not be told as well that it lacks the field.
                yield field, "unread"
