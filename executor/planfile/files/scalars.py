"""What an unquoted YAML scalar means: YAML 1.2's core schema, but nothing that was typed is lost."""

import json
import re
from collections.abc import Callable
from itertools import dropwhile

from pydantic import TypeAdapter

from executor.domain.schedule.spec import IDENTITY
from executor.domain.source import KeyPath
from executor.domain.values import snake_case
from executor.planfile.checks.tenants import ID_COLUMNS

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
# The fields of steps that are written as JSON, from this many levels down.
_JSON_FROM_DEPTH = {
    "json": 0,
    "value": 1,
    "message": 1,
    "undo_message": 1,
    "fields": 2,
    "args": 1,
    "kwargs": 1,
}


Resolve = Callable[[str, KeyPath], object]


def resolve_in_plan(text: str, path: KeyPath) -> object:
    if text not in _WORDS and not _NUMBER.fullmatch(text):
        return text
    keys = [key if isinstance(key, int) else snake_case(key) for key in path]
    # A program writes `null` for a name, version or id that is missing.
    if _is_name(keys) and text != "null":
        return text
    if text in _WORDS:
        return _WORDS[text]
    # `1.10` is a version more often than a number, except where the plan spells out JSON.
    return _number(text, spelt=not _is_json(keys))


def resolve_in_schedule(text: str, path: KeyPath) -> object:
    # A batch is a list, with or without a key above it.
    path = tuple(dropwhile(lambda key: isinstance(key, int) or snake_case(key) == "schedules", path))
    top = snake_case(str(path[0])) if path else None
    if top == "plan":
        return resolve_in_plan(text, path[1:])
    if top in (*IDENTITY, "tags", "description") and text not in ("null", "~", ""):
        return text
    if text in _WORDS or not _NUMBER.fullmatch(text):
        return _WORDS.get(text, text)
    return _number(text, spelt=top not in ("payload", "task"))


def resolve_tagged(tag: str, text: str) -> object:
    """Raises ValueError."""
    if tag not in _TAGS:
        raise ValueError(f"the tag {tag} has no meaning here; quote a value that starts with !")
    try:
        return _TAGS[tag](text)
    except ValueError:
        raise ValueError(f"{text!r:.80} is no {tag}") from None


def _number(text: str, *, spelt: bool) -> object:
    """If `spelt`, it stays text unless a number prints the same. No version is written `.5`."""
    as_json = re.sub(r"(?<!\d)\.", "0.", text)
    number = json.loads(as_json)
    return text if spelt and str(number) != as_json else number


def _is_name(keys: list[str | int]) -> bool:
    match keys:
        case (
            ["name" | "version"]
            | ["stages" | "waves", _, "name"]
            | ["tenants", int()]
            | ["tenants", "tenants", int()]
        ):
            return True
        case ["tenants", int(), column] | ["tenants", "tenants", int(), column]:
            return column in ID_COLUMNS
    return False


def _is_json(keys: list[str | int]) -> bool:
    match keys:
        case ["stages", _, "steps" | "rollback", _, str(field), *inside] | [
            "preflight" | "after_rollback",
            _,
            str(field),
            *inside,
        ]:
            if field in ("write", "publish", "verify") and inside:
                field, *inside = str(inside[0]), *inside[1:]
            return field in _JSON_FROM_DEPTH and len(inside) >= _JSON_FROM_DEPTH[field]
    return False
