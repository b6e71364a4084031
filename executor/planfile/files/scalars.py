"""Decides what an unquoted YAML scalar means. It follows YAML 1.2, except where that would lose text."""

import json
import re
from collections.abc import Callable
from itertools import dropwhile

from pydantic import TypeAdapter

from executor.domain.schedule.spec import IDENTITY
from executor.domain.source import KeyPath
from executor.domain.values import snake_case
from executor.planfile.checks.tenants import ID_COLUMNS
from executor.steps.built_in import BUILT_IN

_WORDS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("null", "Null", "NULL", "~", ""), None),
}
_NUMBER = re.compile(r"-?((0|[1-9][0-9]{0,99})(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_TAGS: dict[str, Callable[[str], object]] = {
    "!!str": str,
    "!!timestamp": str,
    "!!int": lambda text: int(text, 0 if text[1:2].isalpha() else 10),
    "!!float": float,
    "!!bool": TypeAdapter(bool).validate_python,
    "!!null": lambda text: None,
}

Resolve = Callable[[str, KeyPath], object]


def resolve_in_plan(text: str, path: KeyPath) -> object:
    if text not in _WORDS and not _NUMBER.fullmatch(text):
        return text
    keys = [key if isinstance(key, int) else snake_case(key) for key in path]
    # Names, versions and ids are text. `null` is the exception, because programs write it for a missing one.
    if _is_name(keys) and text != "null":
        return text
    if text in _WORDS:
        return _WORDS[text]
    # `1.10` is more often a version than a number, so it stays text, except inside a step's JSON.
    return _number(text, keep_spelling=not _is_json(keys))


def resolve_in_schedule(text: str, path: KeyPath) -> object:
    # A batch is a list of schedules, which may be under the key `schedules`.
    path = tuple(dropwhile(lambda key: isinstance(key, int) or snake_case(key) == "schedules", path))
    top = snake_case(str(path[0])) if path else None
    if top == "plan":
        return resolve_in_plan(text, path[1:])
    if top in (*IDENTITY, "tags", "description") and text not in ("null", "~", ""):
        return text
    if text in _WORDS or not _NUMBER.fullmatch(text):
        return _WORDS.get(text, text)
    return _number(text, keep_spelling=top not in ("payload", "task"))


def resolve_tagged(tag: str, text: str) -> object:
    """Converts a scalar that has a tag such as `!!int`. Raises ValueError if it cannot."""
    if tag not in _TAGS:
        raise ValueError(f"the tag {tag} has no meaning here; quote a value that starts with !")
    try:
        return _TAGS[tag](text)
    except ValueError:
        raise ValueError(f"{text!r:.80} is no {tag}") from None


def _number(text: str, *, keep_spelling: bool) -> object:
    """Parses a number.

    With `keep_spelling`, `1.10` stays text, because a number would drop the zero. `.5` is always a number,
    because no version is written so.
    """
    as_json = re.sub(r"(?<!\d)\.", "0.", text)
    number = json.loads(as_json)
    return text if keep_spelling and str(number) != as_json else number


def _is_name(keys: list[str | int]) -> bool:
    match keys:
        case (
            ["name" | "version"]
            | ["only" | "exclude"]
            | ["only" | "exclude", int()]
            | ["requires", _]
            | ["requires", _, int()]
            | ["stages" | "waves" | "gates", _, "name"]
            | ["waves", _, "gates", _, "name"]
            | ["tenants", int()]
            | ["tenants", "tenants", int()]
        ):
            return True
        case ["tenants", int(), column] | ["tenants", "tenants", int(), column]:
            return column in ID_COLUMNS
    return False


def _is_json(keys: list[str | int]) -> bool:
    match keys:
        case ["stages", _, "steps" | "rollback", _, str(field), *inside]:
            return _is_json_in_step(field, inside)
        case ["before" | "after" | "finally", "steps" | "rollback", _, str(field), *inside]:
            return _is_json_in_step(field, inside)
        case ["preflight" | "after_rollback" | "before" | "after" | "finally", _, str(field), *inside]:
            return _is_json_in_step(field, inside)
    return False


def _is_json_in_step(field: str, inside: list[str | int]) -> bool:
    """Goes by the field's name alone, because the step's type is not known while its file is parsed."""
    types = BUILT_IN.values()
    if inside and any(field in cls.parts for cls in types):
        field, inside = str(inside[0]), inside[1:]
    return any(field in cls.json_fields and len(inside) >= cls.json_fields[field] for cls in types)
