"""Reads tenants from a table, or from a bare list of ids. Every cell is read as text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from pathlib import Path

from executor.domain import limits
from executor.domain.errors import Problem
from executor.domain.source import Source
from executor.domain.values import snake_case
from executor.domain.view import counted
from executor.planfile.checks.tenants import ID_COLUMNS, ID_HINT
from executor.planfile.files.text import Unreadable
from executor.planfile.tenants.totals import total_in

_SEPARATORS = ",;\t"
_TITLE_LINES = 20
# Matches text that is unlikely to be an id: a comment, a ruled line, a count of rows, a YAML list item, JSON,
# or a long number that Excel has rounded.
_NOT_AN_ID = re.compile(r"^[#(\[\]{]|^//|^- |^[-=+| ]+$|\s#|^\d[.,]\d+E\+\d+$")
_CHOOSE_ID_HINT = "say which column is the id, with `id` under `tenants` or with --id-field"
_NO_HEADER_HINT = "if it has only an id on each line, name it .txt, or give `header: false` or --no-header"


@dataclass(frozen=True)
class _Header:
    # The header's line, counted from 1. It is 0 for a bare list, which has no header.
    line: int
    separator: str
    names: list[str]
    id_column: str = "id"


def parse_table(text: str, path: Path, id_field: str | None, is_bare: bool | None) -> tuple[Source, bool]:
    """Returns the rows, and whether the table has a header.

    `is_bare` says that the file is a list of ids with no header. If it is None, the first lines decide.
    """
    if text.count("\n") + text.count("\r") > 4 * limits.TENANTS:
        raise Unreadable(path, f"there are more than the limit of {limits.TENANTS:,} tenants")
    lines = io.StringIO(text, newline="").readlines()
    if not text.strip():
        raise Unreadable(path, "is empty")
    header = (
        None if is_bare else _find_header(lines, path, [snake_case(id_field)] if id_field else ID_COLUMNS)
    )
    if header is None and is_bare is False:
        raise _no_header(lines, path, id_field)
    header = header or _bare_list(lines, path, id_field, sure=bool(is_bare))
    starts = list[int]()
    source = Source(
        [], lambda at: (str(path), starts[at[1]] if len(at) > 1 and isinstance(at[1], int) else None)
    )
    for line, cells in islice(_rows(lines, header, path), limits.TENANTS + 1):
        if fault := _fault_in(cells, header):
            source.problems.append(Problem(fault, file=str(path), line=line))
        else:
            starts.append(line)
            source.data.append({name: cell for name, cell in zip(header.names, cells, strict=False) if name})
    if source.problems and not source.data:
        raise Unreadable(path, source.problems[0].message, source.problems[0].line)
    if (at := total_in(source.data, header.id_column)) is not None:
        fault = f"the row {source.data[at][header.id_column]!r:.80} looks like a total"
        raise Unreadable(path, f"{fault}; remove it, or if it is a tenant, move it to the top", starts[at])
    return source, header.line > 0


def _no_header(lines: list[str], path: Path, id_field: str | None) -> Unreadable:
    number, first = next((number, line.strip()) for number, line in enumerate(lines, 1) if line.strip())
    needs = f"the table needs a header with a column named {id_field or ID_HINT}"
    hints = [_CHOOSE_ID_HINT] if _has_cells(first) else [_CHOOSE_ID_HINT, _NO_HEADER_HINT]
    if "|" in first:
        hints = ["cells may be separated by commas, semicolons or tabs, as `psql --csv` does"]
    return Unreadable(path, f"{needs}, but begins {first!r:.200}; {'; '.join(hints)}", number)


def _has_cells(line: str) -> bool:
    return any(_filled(_cells(line, separator)) > 1 for separator in _SEPARATORS)


def _fault_in(cells: list[str], header: _Header) -> str | None:
    width = len(header.names)
    if len(cells) < width or any(cells[width:]):
        return f"the row has {counted(len(cells), 'cell')}, and the header has {width}"
    if header.line and [snake_case(cell) for cell in cells[:width]] == header.names:
        return "the header is given again"
    for name, cell in zip(header.names, cells, strict=False):
        if cell and not name:
            return f"the column of {cell!r:.80} has no name"
        if name == header.id_column and _NOT_AN_ID.search(cell):
            return f"{cell!r:.80} does not look like an id; remove it, or list the tenants in a .json file"
    return None


def _find_header(lines: list[str], path: Path, id_columns: Sequence[str]) -> _Header | None:
    """Returns the widest row near the top that has an id column. A title such as `Tenant` is narrower."""
    top = list(
        islice(((number, line) for number, line in enumerate(lines, 1) if line.strip()), _TITLE_LINES + 1)
    )
    rows = [
        _Header(number, separator, [snake_case(cell) for cell in _cells(line, separator)])
        for (number, line), separator in product(top, _SEPARATORS)
    ]
    headers = [replace(row, id_column=name) for row in rows for name in id_columns if name in row.names]
    if not headers:
        return None
    # The length breaks a tie in a table of one column, whose separator shows only at the end of a line.
    header = max(
        headers, key=lambda candidate: (_filled(candidate.names), -candidate.line, len(candidate.names))
    )
    for number, line in top:
        if number < header.line and not _is_title(_cells(line, header.separator), header):
            message = f"this may be a tenant, but it is above the header on line {header.line}"
            raise Unreadable(path, message, number)
    name, times = Counter(filter(None, header.names)).most_common(1)[0]
    if times > 1:
        raise Unreadable(path, f"{times} columns are named {name!r}", header.line)
    while not header.names[-1]:
        header.names.pop()
    return header


def _is_title(cells: list[str], header: _Header) -> bool:
    """Tells whether a row above the header can be skipped.

    Skipping a tenant would leave it out of the plan.
    """
    filled = [cell for cell in cells if cell]
    if _filled(header.names) > 1 and len(filled) < _filled(header.names):
        return True
    return not filled or _looks_like_prose(filled[0])


def _looks_like_prose(cell: str) -> bool:
    return " " in cell or cell.startswith(("#", "sep="))


def _bare_list(lines: list[str], path: Path, id_field: str | None, *, sure: bool) -> _Header:
    filled = [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]
    if not sure and _has_cells(filled[0][1]):
        raise _no_header(lines, path, id_field)
    for number, line in filled:
        if "|" in line:
            message = (
                "cells may be separated by commas, semicolons or tabs; "
                "if | is part of an id, add `id` as the first line"
            )
            raise Unreadable(path, message, number)
        if any(separator in line for separator in _SEPARATORS) and _has_cells(line):
            raise Unreadable(
                path, f"a list with no header has one id on each line; found {line!r:.200}", number
            )
    number, first = filled[0]
    only_capital = first.istitle() and len(filled) > 1 and all(line.islower() for _, line in filled[1:])
    if snake_case(first) in ID_COLUMNS or (
        not sure and (only_capital or _looks_like_prose(first.strip('"')))
    ):
        raise Unreadable(
            path,
            f"{first!r:.200} may be a header, a title or a tenant; "
            "if it is a tenant, add `id` as the first line",
            number,
        )
    return _Header(
        0, next((separator for separator in _SEPARATORS if first.endswith(separator)), ","), ["id"]
    )


def _rows(lines: list[str], header: _Header, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yields each row that is not blank, with the line on which it begins."""
    reader = csv.reader(lines[header.line :], delimiter=header.separator, skipinitialspace=True, strict=True)
    line = header.line + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, [cell.strip(" \xa0") for cell in cells]
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise Unreadable(path, f"the row is not valid CSV ({error}); check its quotes", line) from None


def _cells(line: str, separator: str) -> list[str]:
    """Splits one line by itself, so that a stray quote in a title cannot swallow the header."""
    row = next(
        csv.reader([line.rstrip("\r\n")[: limits.TENANT_BYTES]], delimiter=separator, skipinitialspace=True),
        [],
    )
    return [cell.strip() for cell in row]


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))
