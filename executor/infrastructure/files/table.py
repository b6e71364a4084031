"""Reads tenants from CSV or TSV. Cells are text."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from executor.application.checking.source import Source
from executor.application.checking.tenants import ID_COLUMNS, ID_HINT
from executor.domain import limits
from executor.domain.errors import Problem
from executor.domain.values import snake_case
from executor.infrastructure.files.text import Unreadable, read_text


def read_table(path: Path) -> Source:
    rows = _rows(path, "\t" if path.suffix.lower() == ".tsv" else ",")
    header = _header(path, *next(rows, (1, [])))
    lines: list[int] = []
    source = Source(
        [], lambda at: (str(path), lines[at[1]] if len(at) > 1 and isinstance(at[1], int) else None)
    )
    for line, cells in islice(rows, limits.TENANTS + 1):
        if len(cells) < len(header) or any(cells[len(header) :]):
            message = f"the row has {len(cells)} cells, and the header has {len(header)}"
            source.problems.append(Problem(message, file=str(path), line=line))
        else:
            lines.append(line)
            source.data.append(dict(zip(header, cells, strict=False)))
    return source


def _rows(path: Path, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the line on which it begins."""
    text = io.StringIO(read_text(path), newline="")
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, [cell.strip(" ") for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise Unreadable(path, f"the row is not valid CSV ({error}); check its quotes", line) from None


def _header(path: Path, line: int, cells: list[str]) -> list[str]:
    header = [snake_case(cell) for cell in cells]
    while header and not header[-1]:
        header.pop()
    if not set(header) & set(ID_COLUMNS):
        raise Unreadable(
            path,
            f"the first row must be a header with a column named {ID_HINT}, and columns must be separated "
            f"by commas (by tabs in a .tsv file); found {cells!r:.200}",
            line,
        )
    name, times = Counter(header).most_common(1)[0]
    if times > 1 or "" in header:
        raise Unreadable(
            path, f"{times} columns are named {name!r}" if times > 1 else "a column has no name", line
        )
    return header
