"""Recognises a row of totals at the end of a table, so that it does not become a tenant."""

import math
import re
from collections.abc import Mapping, Sequence

from executor.domain.cells import number_in

Row = Mapping[str, str]

# A sum of fewer terms than this matches the last row by chance too often.
_LONG_SUM_TERMS = 3
_NAME = re.compile(r"(\w+ )?totals?:?", re.IGNORECASE)


def total_in(rows: Sequence[Row], id_column: str) -> int | None:
    """Returns the position of a row of totals, if there is one.

    A row named Total may be followed by two more, such as an average. Any other total must be the last row.
    """
    for position in range(max(len(rows) - 3, 2), len(rows)):
        if _NAME.fullmatch(rows[position][id_column]):
            return position
    return len(rows) - 1 if _ends_in_a_total(rows, id_column) else None


def _ends_in_a_total(rows: Sequence[Row], id_column: str) -> bool:
    """Tells whether the last row is a total. Unless it is named Total, two signs of that are needed."""
    if len(rows) < 2:
        return False
    *above, last = rows
    id, columns = last[id_column], {name: [row[name] for row in above] for name in last if name != id_column}
    filled = {name: number_in(last[name]) for name in columns if last[name]}
    if _NAME.fullmatch(id):
        return True
    if not columns:
        is_count = re.fullmatch(rf"\D+[:\s]{len(above)}|{len(above)}\s\D+", id)
        return bool(is_count) and _stands_out(id, [row[id_column] for row in above])
    if not filled or None in filled.values():
        return False
    terms = {name: [number for cell in columns[name] if (number := number_in(cell))] for name in filled}
    sums = [name for name, number in filled.items() if number and math.isclose(sum(terms[name]), number)]
    sum_or_count = bool(sums) or len(above) in filled.values()
    long_sum = any(len(terms[name]) >= _LONG_SUM_TERMS for name in sums)
    only_blank = any(all(cells) and not last[name] for name, cells in columns.items())
    number_below_text = any(
        all(cell and number_in(cell) is None for cell in columns[name]) for name in filled
    )
    odd_id = _stands_out(id, [row[id_column] for row in above])
    return sum((sum_or_count, long_sum, only_blank, number_below_text, odd_id)) >= 2


def _stands_out(id: str, others: Sequence[str]) -> bool:
    """Tells whether the id is the only one with capitals, the only one with letters, or with separators."""
    traits = (
        lambda text: text != text.lower(),
        lambda text: any(map(str.isalpha, text)),
        lambda text: " " in text or ":" in text,
    )
    return any(has(id) and not any(map(has, others)) for has in traits)
