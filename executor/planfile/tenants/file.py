"""Reads a tenant file: a table, a list of ids, JSON, JSON Lines, YAML or TOML."""

import io
import json
import re
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

from pydantic import field_validator

from executor.domain import limits
from executor.domain.source import KeyPath, Source
from executor.domain.values import as_text, check_name, number_as_typed, snake_case
from executor.planfile.checks.tenants import is_task
from executor.planfile.files.document import JSON_LINES, parse_document
from executor.planfile.files.scalars import resolve_in_plan
from executor.planfile.files.text import Unreadable, decode, read_text
from executor.planfile.tenants.listing import Listing, Picked, pick, with_cells
from executor.planfile.tenants.paging import ONE_PAGE, sign_of_more
from executor.planfile.tenants.table import parse_table
from executor.templates.render import is_template

STDIN = Path("-")

_ROOT = ("tenants",)
_ENCODING_HINT = "save it as UTF-8, or give its encoding, as in --encoding cp1252 or --encoding utf-16"


class TenantFile(Listing):
    file: Path
    header: bool | None = None
    next: Literal[False] | None = None

    @field_validator("file", "select", "id")
    @classmethod
    def _no_template(cls, value: object) -> object:
        if is_template(str(value)):
            raise ValueError("cannot be a template")
        return value


def read_tenants(given: TenantFile, encoding: str | None) -> Source:
    """Returns the file's tenants, each with an `id`. Raises Unreadable."""
    path, text, suffix = _read(given.file, encoding or "utf-8")
    if suffix in (".json", ".yaml", ".yml", ".toml", *JSON_LINES):
        document, select, id_field = _document(text, path, suffix, given.id), given.select, given.id
    else:
        is_bare = None if given.header is None and suffix == ".txt" else given.header is False
        document, has_header = parse_table(text, path, given.id, is_bare)
        select, id_field = (given.select, given.id) if has_header else (None, None)
        document.data = with_cells(document.data) if select else document.data
    try:
        picked = pick(document.data, select)
    except ValueError as error:
        raise Unreadable(path, str(error)) from None
    may_be_a_page = suffix == ".json" and given.next is None
    if may_be_a_page and (sign := sign_of_more(document.data, {}, picked, items=len(picked.among), pages=1)):
        raise Unreadable(path, f"it contains only one page of a longer list: {sign}; {ONE_PAGE}")
    return _tenants_in(document, picked, path, id_field)


def _read(path: Path, encoding: str) -> tuple[Path, str, str]:
    """Returns the file's name for messages, its text, and the suffix of its format."""
    if path != STDIN:
        if (suffix := path.suffix.lower()) in (".xlsx", ".xls", ".ods", ".numbers"):
            raise Unreadable(path, "is a spreadsheet; save it as CSV")
        return path, read_text(path, encoding, _ENCODING_HINT), suffix
    path = Path("(standard input)")
    text = decode(sys.stdin.buffer.read(limits.FILE_BYTES + 1), path, encoding, _ENCODING_HINT)
    if re.match(r"\s*\{.*\}\s*\n\s*\{", text):
        return path, text, ".jsonl"
    return path, text, ".json" if re.match(r"\s*[\[{]", text) else ".csv"


def _document(text: str, path: Path, suffix: str, id_field: str | None) -> Source:
    if suffix == ".toml":
        try:
            data = tomllib.loads(
                text, parse_float=lambda number: number_as_typed(number) if number[-1].isdigit() else number
            )
            # Dates become text, as they are in YAML.
            return Source(json.loads(json.dumps(data, default=str)), lambda key_path: (str(path), None))
        except (ValueError, RecursionError) as error:
            raise Unreadable(path, f"bad syntax: {error}") from None
    resolve = partial(_resolve, id_field and snake_case(id_field.rpartition(".")[2]))
    if suffix in JSON_LINES:
        text = _as_a_list(text, path)
    return parse_document(text, path, _ROOT, resolve, as_list=suffix in (".yaml", ".yml"))


def _resolve(id_key: str | None, text: str, path: KeyPath) -> object:
    """Keeps an id as the text that was written, even if it looks like a number or a boolean."""
    is_id = id_key and snake_case(str(path[-1])) == id_key
    return text if is_id and text != "null" else resolve_in_plan(text, path)


def _as_a_list(text: str, path: Path) -> str:
    """Turns JSON Lines into one JSON list. Each value stays on its line, so line numbers stay right."""
    lines = [line.strip() for line in io.StringIO(text, newline="")]
    for number, line in enumerate(lines, 1):
        try:
            json.loads(line or "0")
        except (ValueError, RecursionError) as error:
            raise Unreadable(path, f"the line is not JSON: {getattr(error, 'msg', error)}", number) from None
    return "[" + "\n".join(line and f"{line}," for line in lines).rstrip("\n,") + "]"


def _tenants_in(document: Source, picked: Picked, path: Path, id_field: str | None) -> Source:
    paths = cache(lambda: dict(_paths(document.data, _ROOT)))

    def locate(position: int) -> tuple[str | None, int | None]:
        if position >= len(picked.entries):
            return None, None
        entry = picked.entries[position]
        if isinstance(entry, dict) and id(entry) in paths():
            return document.locate(paths()[id(entry)])
        if id(picked.entries) in paths():
            return document.locate((*paths()[id(picked.entries)], position))
        return str(path), None

    source = Source(
        [],
        lambda key_path: (
            locate(key_path[1]) if len(key_path) > 1 and isinstance(key_path[1], int) else (str(path), None)
        ),
    )
    source.problems += document.problems
    for position in range(len(picked.entries)):
        try:
            source.data.append(picked.tenant(position, id_field))
        except ValueError as error:
            # Only the first fault is reported, because usually every tenant has the same one.
            raise Unreadable(path, f"tenants[{position}]: {error}", locate(position)[1]) from None
    if source.data and all(map(is_task, picked.entries)):
        # `dlq list` may name a tenant once for each plan.
        source.data = list({as_text(tenant["id"]): tenant for tenant in source.data}.values())
        with suppress(ValueError):
            source.only = [check_name(as_text(tenant["id"])) for tenant in source.data]
    return source


def _paths(value: Any, path: KeyPath) -> Iterator[tuple[int, KeyPath]]:
    """Yields the `id()` and the key path of each map and list in the document."""
    if isinstance(value, dict | list):
        yield id(value), path
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _paths(item, (*path, key))
