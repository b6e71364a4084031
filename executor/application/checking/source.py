"""A plan as it was read, with the way back from each value to its file and line."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from executor.domain.errors import Problem

KeyPath = tuple[str | int, ...]
Locate = Callable[[KeyPath], tuple[str | None, int | None]]


def format_path(path: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key:.80}" for key in path).removeprefix(".")


@dataclass
class Source:
    data: Any
    locate: Locate = lambda path: (None, None)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def report(self, path: KeyPath, message: str) -> None:
        self.problems.append(Problem(message, format_path(path), *self.locate(path)))
