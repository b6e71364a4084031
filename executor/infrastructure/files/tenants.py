"""Reads a tenant file of any format. All of them give the same fields."""

import io
import json
from pathlib import Path
from typing import Any

from executor.application.checking.source import Source
from executor.domain.values import snake_case
from executor.infrastructure.files.document import JSON_LINES, parse_document
from executor.infrastructure.files.table import parse_table
from executor.infrastructure.files.text import Unreadable, read_text

_ROOT = ("tenants",)
_ONE_A_LINE = "name a file with a tenant on each line .jsonl or .txt"
_OTHER_ENCODING = "save it as UTF-8, or give its encoding, as in --encoding cp1252 or --encoding utf-16"


def read_tenants(path: Path, encoding: str | None) -> Source:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise Unreadable(path, "is a spreadsheet; save it as CSV")
    text = read_text(path, encoding or "utf-8", _OTHER_ENCODING)
    if suffix not in (".json", ".yaml", ".yml", *JSON_LINES):
        return parse_table(text, path)
    source = parse_document(_as_a_list(text, path) if suffix in JSON_LINES else text, path, _ROOT)
    if isinstance(source.data, dict) and [snake_case(key) for key in source.data] == ["tenants"]:
        locate, (source.data,) = source.locate, source.data.values()
        source.locate = lambda at: locate((*_ROOT, *at))
    if not isinstance(source.data, list):
        found = f"a map of {', '.join(source.data)}" if isinstance(source.data, dict) else repr(source.data)
        raise Unreadable(path, f"must hold a list of tenants, but holds {found:.200}; {_ONE_A_LINE}")
    for position, tenant in enumerate(source.data):
        try:
            source.data[position] = with_plain_keys(tenant)
        except ValueError as error:
            source.report((*_ROOT, position), str(error))
    return source


def with_plain_keys(tenant: Any) -> Any:
    """In snake_case, as a table's headers are."""
    if not isinstance(tenant, dict):
        return tenant
    spelt: dict[str, str] = {}
    for key in tenant:
        if (other := spelt.setdefault(snake_case(key), key)) != key:
            raise ValueError(f"the fields {other!r} and {key!r} are both {snake_case(key)}")
    return {name: tenant[key] for name, key in spelt.items()}


def _as_a_list(text: str, path: Path) -> str:
    """As YAML, with each value on its own line still."""
    lines = [line.strip() for line in io.StringIO(text, newline="")]
    for number, line in enumerate(lines, 1):
        try:
            json.loads(line or "0")
        except (ValueError, RecursionError) as error:
            raise Unreadable(path, f"the line is not JSON: {getattr(error, 'msg', error)}", number) from None
    return "\n".join(line and f"- {line}" for line in lines)
