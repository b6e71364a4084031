"""A plan or a schedule as it was read, with the way back from each value to its file and line."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from executor.domain.errors import Problem, shortened

KeyPath = tuple[str | int, ...]
Locate = Callable[[KeyPath], tuple[str | None, int | None]]


class TooLarge(Exception):
    """Something passes its limit. The problem has been reported, and checking goes no further."""


def format_path(path: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key:.80}" for key in path).removeprefix(".")


@dataclass
class Source:
    data: Any
    locate: Locate = lambda path: (None, None)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Those that it was read from.
    files: list[str] = field(default_factory=list)
    # If a schedule submits it: what its templates know as `firing`.
    firing: dict[str, Any] | None = None
    # Each tenant's `id` has been chosen or accepted before, so its other fields are no rivals to it.
    ids_chosen: bool = False
    # The field that the caller says is the id.
    id_field: str | None = None
    # The ids of the only tenants to take, if the caller has given a list of Tasks.
    only: list[str] | None = None
    # Where it stands in a larger document.
    root: KeyPath = ()

    def report(self, path: KeyPath, message: str) -> None:
        self.problems.append(
            Problem(shortened(message), format_path((*self.root, *path)), *self.locate(path))
        )

    def part(self, path: KeyPath, data: Any) -> "Source":
        return Source(data, lambda inner: self.locate((*path, *inner)), root=(*self.root, *path))
