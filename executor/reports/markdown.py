"""Writes a report as Markdown."""

import re
from collections.abc import Iterable

from executor.domain.text import plain
from executor.reports.document import Block, Code, Heading, Paragraph, Table, blocks_of
from executor.reports.views import ReportView

# Matches a word in which no renderer finds markup, a link, an emoji or a mention.
_HARMLESS = re.compile(r"""(?:[^\W_]|[,;'"()%=/-]|(?<=[^\W_])_(?=[^\W_])|(?<=\d)[.:](?=\d)|[.:?!]\Z)*""")


def as_markdown(report: ReportView) -> str:
    return "\n\n".join(map(_block, blocks_of(report))) + "\n"


def _block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {inline(text)}"
        case Paragraph(text, is_warning):
            return f"> **{inline(text)}**" if is_warning else inline(text)
        case Table(header, rows):
            return "\n".join([_row(header), "|" + "---|" * len(header), *map(_row, rows)])
        case Code(yaml):
            fence = "`" * max(3, _most_backticks(text := plain(yaml)) + 1)
            return f"{fence}yaml\n{text}{fence}"


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(inline, cells))} |"


def inline(text: str) -> str:
    """Returns the text on one line, with each word that could be more than text as code.

    A backslash would not do: GitHub still notifies `\\@name`, and links an address. A pipe goes between
    code spans, because renderers disagree about one inside a table's code span.
    """
    return " ".join("&#124;".join(map(_word, word.split("|"))) for word in plain(text).split())


def _word(word: str) -> str:
    if _HARMLESS.fullmatch(word):
        return word
    ticks, space = "`" * (_most_backticks(word) + 1), " " * ("`" in word)
    return f"{ticks}{space}{word}{space}{ticks}"


def _most_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
