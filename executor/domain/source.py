"""A plan or a schedule as it was read, with the file and line that each value came from."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from executor.domain.errors import Problem, shortened
from executor.domain.spec import PlanSpec

FilePath = str | os.PathLike[str]
# How a caller may give a plan, and how it may give schedules.
Spec = PlanSpec | Mapping[str, Any] | FilePath
Specs = Mapping[str, Any] | Sequence[Mapping[str, Any]] | FilePath

KeyPath = tuple[str | int, ...]
Locate = Callable[[KeyPath], tuple[str | None, int | None]]


class TooLarge(Exception):
    """Something exceeds its limit. The problem has been reported, and checking stops."""


def format_path(path: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key:.80}" for key in path).removeprefix(".")


@dataclass
class Source:
    data: Any
    locate: Locate = lambda path: (None, None)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # The files that the data was read from.
    files: list[str] = field(default_factory=list)
    # The templates' `firing` variable, if a schedule submits the plan.
    firing: dict[str, Any] | None = None
    # Each tenant's `id` was settled earlier, so a field such as `tenant_id` may differ from it.
    ids_chosen: bool = False
    # The field that contains each tenant's id, if the caller has named one.
    id_field: str | None = None
    # The ids of the only tenants to take, if the caller has given a list of Tasks.
    only: list[str] | None = None
    # See `PlanDefinition.folder`.
    folder: str | None = None
    # The path of this data in a larger document, such as a batch of schedules.
    root: KeyPath = ()

    def report(self, path: KeyPath, message: str) -> None:
        self.problems.append(
            Problem(shortened(message), format_path((*self.root, *path)), *self.locate(path))
        )

    def part(self, path: KeyPath, data: Any) -> "Source":
        """Returns a Source for the data at `path`, whose problems are located in the same file."""
        return Source(data, lambda inner: self.locate((*path, *inner)), root=(*self.root, *path))
