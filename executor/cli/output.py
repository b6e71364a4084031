"""Prints to the terminal. Text from plans, tenants and targets is never read as markup or terminal codes."""

import json
import logging
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from contextvars import ContextVar

from pydantic_core import to_jsonable_python
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from executor.domain.errors import ExecutorError

stdout = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
stderr = Console(highlight=False, markup=False, emoji=False, soft_wrap=True, stderr=True)
# True once this command has printed its JSON document. An error must not add a second one.
has_document = ContextVar("has_document", default=False)

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# This begins each further line of a message, so that none can pass for a line of Executor's own.
_GUTTER = "      | "
_STYLES = {
    "green": ("COMPLETED", "ACTIVE", "SUCCESS", "ok"),
    "cyan": ("VALIDATING", "RUNNING", "RESUMING", "ROLLING_BACK", "QUEUED", "RETRYING"),
    "yellow": ("PAUSED", "PARTIAL_FAILED", "CANCELLED", "ROLLED_BACK", "SKIPPED", "warning"),
    "red": ("FAILED", "VALIDATION_FAILED", "ROLLBACK_FAILED", "TIMEOUT", "fault"),
}


def printable(text: str) -> str:
    """Returns the text with its control characters escaped."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    """Like `printable`, for a line that ends in a message. The message's line breaks and tabs are kept."""
    return f"\n{_GUTTER}".join(printable(line.expandtabs(4)) for line in text.split("\n"))


def logs_command(plan_id: str, tenant: str) -> str:
    return printable(f"executor logs {plan_id} --tenant {shlex.quote(tenant)}")


def styled(status: str) -> Text:
    return Text(status, next((style for style, words in _STYLES.items() if status in words), ""))


def complain(message: str) -> None:
    stderr.print("\n".join(map(printable, message.split("\n"))), style="red")


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        stderr.print(printable(f"Warning: {warning}"), style="yellow")


class Declined(ExecutorError):
    """The user answered no to a confirmation."""


def confirm(question: str) -> None:
    stderr.print(printable(f"{question} [y/N] "), end="")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Declined("Nothing was changed.")


class LogToConsole(logging.Handler):
    """Prints log records through the console, so that they appear above a live view without breaking it."""

    def emit(self, record: logging.LogRecord) -> None:
        stderr.print(printable(record.getMessage()), style="yellow")


def print_json(value: object, *, one_line: bool = False) -> None:
    """Prints the command's one JSON document, or with `one_line`, one document of many."""
    text = json.dumps(to_jsonable_python(value), indent=None if one_line else 2)
    has_document.set(not one_line)
    # The text and its newline go in one write, so that Ctrl-C cannot separate them.
    print(text + "\n", end="", flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints each row on one line with nothing cut, so that grep works.

    Only a message in the last column can go on in further lines.

    This does not use Rich's tables, because they are too slow for 100,000 rows.
    """
    table = [list(header), *([*map(printable, row[:-1]), printable_lines(row[-1])] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    status = header.index("STATUS") if "STATUS" in header else 0
    for row in table:
        cells = [
            cell + " " * (width - cell_len(cell) + 2) for cell, width in zip(row[:-1], widths, strict=False)
        ]
        line = "".join([*cells, row[-1]]).rstrip()
        if stdout.is_terminal:
            text, start = Text(line, "bold" if row is table[0] else ""), len("".join(cells[:status]))
            text.stylize(styled(row[status]).style, start, start + len(row[status]))
            stdout.print(text)
        else:
            sys.stdout.write(line + "\n")
