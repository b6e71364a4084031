"""A worker's secrets, and their removal from whatever is stored or shown."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, quote_plus

_PREFIX = "EXECUTOR_SECRET_"


class Secrets:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._values = {
            name.removeprefix(_PREFIX): value
            for name, value in environment.items()
            if name.startswith(_PREFIX)
        }
        forms = {form for value in self._values.values() if value.strip() for form in _forms(value.strip())}
        self._pattern = re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))) or "(?!)")

    def get(self, name: str) -> str:
        if name not in self._values:
            raise ValueError(f"{_PREFIX}{name} is not set on the worker")
        return self._values[name]

    def redact(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._pattern.sub("[secret]", value)
        if isinstance(value, list):
            return [self.redact(item) for item in value]
        if isinstance(value, dict):
            return {self.redact(key): self.redact(item) for key, item in value.items()}
        return value


def _forms(value: str) -> set[str]:
    """The ways in which a target or an error message may echo a value."""
    return {value, quote(value, safe=""), quote_plus(value), json.dumps(value)[1:-1], repr(value)[1:-1]}
