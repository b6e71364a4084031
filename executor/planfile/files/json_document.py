"""Reads strict JSON, and gives its numbers the meaning that they would have in YAML."""

import json
from typing import Any

from executor.domain import limits
from executor.domain.source import KeyPath
from executor.planfile.files.scalars import Resolve


class _Unquoted(str):
    """The text of a number, exactly as it was written."""


def parse_json(text: str, root: KeyPath, resolve: Resolve) -> Any:
    """Raises ValueError for bad JSON, for a repeated key, and for nesting that exceeds the limit."""

    def resolved(value: Any, path: KeyPath) -> Any:
        if isinstance(value, _Unquoted):
            return resolve(str(value), path)
        if isinstance(value, dict | list):
            if len(path) - len(root) >= limits.NESTING:
                raise ValueError("nested too deeply")
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                if type(item) is not str:
                    value[key] = resolved(item, (*path, key))
        return value

    data = json.loads(
        text,
        parse_int=_integer,
        parse_float=_Unquoted,
        parse_constant=str,
        object_pairs_hook=_map_without_repeats,
    )
    return resolved(data, root)


def _integer(text: str) -> object:
    return int(text) if len(text) < 100 and text != "-0" else _Unquoted(text)


def _map_without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return found
