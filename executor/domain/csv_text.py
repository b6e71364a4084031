"""Writes CSV that a spreadsheet shows as text, and never runs."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import chain

from executor.domain.text import plain
from executor.domain.view import clock

# A spreadsheet reads a cell that starts with one of these signs as a formula, some after trimming blanks, and
# some with full-width signs too. Where the list separator is a semicolon or a tab, it ignores the quotes
# around a cell that is not the line's first, so a cell can also start after one of those or a line break.
_SIGNS = "=+\\-@\uff1d\uff0b\uff0d\uff20"
_BLANKS = r'(?:[^\S\t\n]|["\u200b-\u200d\ufeff])*'
_FORMULA = re.compile(rf"\A(?=\s*[{_SIGNS}])|(?:\A|(?<=[;\t\n]))(?={_BLANKS}[{_SIGNS}])")


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Returns the table, with an apostrophe before any text that could be read as a formula.

    None is an empty cell, and a time is given in UTC. Numbers, and text such as `007`, are left as they are.
    """
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in chain([header], rows))
    return text.getvalue()


def _cell(value: object) -> object:
    match value:
        case bool():
            return str(value).lower()
        case None | int() | float():
            return value
        case datetime():
            return clock(value)
    return _FORMULA.sub("'", plain(str(value)))
