"""Reads selectors as a command line or a URL gives them, and says that they have left nothing to do."""

import csv
from collections.abc import Sequence
from typing import Any, TypedDict

from executor.domain.cells import spelt_boolean
from executor.domain.errors import BadInput, ExecutorError
from executor.planfile.views import NothingBehindView


class NothingBehind(ExecutorError):
    """No plan was made, because `behind` left no tenant. This is no failure. `result` has the counts."""

    def __init__(self, result: NothingBehindView) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return f"{self.result.selection.text}. No plan was made."


class SelectorArguments(TypedDict):
    only: list[str] | None
    exclude: list[str] | None
    where: list[tuple[str, Any]]
    behind: bool


def parse_selectors(
    only: Sequence[str] | None, exclude: Sequence[str] | None, where: Sequence[str] | None, behind: bool
) -> SelectorArguments:
    """Reads lists such as `a,b` and conditions such as `region=eu`. Raises BadInput if it cannot."""
    return {
        "only": _ids("only", only) if only else None,
        "exclude": _ids("exclude", exclude) if exclude else None,
        "where": [_condition(text) for text in where or ()],
        "behind": behind,
    }


def _ids(name: str, lists: Sequence[str]) -> list[str]:
    """Splits at commas and line ends. An empty list is refused, as it is often an unset variable."""
    ids: list[str] = []
    for text in lists:
        try:
            rows = list(csv.reader(text.splitlines(), skipinitialspace=True, strict=True))
        except csv.Error:
            raise BadInput(f'{name}: cannot read {text!r:.100}; write a list as a,b,"c, d"') from None
        if not (found := [id for row in rows for id in row if id.strip()]):
            raise BadInput(f"{name}: must not be empty")
        ids += found
    return ids


def _condition(text: str) -> tuple[str, object]:
    """As in a plan file, `true` and `false` are booleans, which match every spelling of one."""
    name, equals, value = text.partition("=")
    if not (name.strip() and equals) or name.rstrip()[-1] in "!<>~":
        raise BadInput(f"where: give FIELD=VALUE, not {text!r:.100}")
    boolean = spelt_boolean(value.strip())
    return name.strip(), value if boolean is None else boolean
