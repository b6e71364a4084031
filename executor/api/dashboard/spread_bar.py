"""Divides the bar that shows how far the versions of a plan name have spread."""

from collections.abc import Iterator
from typing import NamedTuple

from executor.versions.record import VersionState
from executor.versions.views import SpreadView

# style.css has this many shades for older versions. The last stands for all the rest.
_SHADES = 3
# Each part gets this percentage of the bar beyond its share, so that one tenant in 100,000 still shows.
_LEAST_WIDTH = 0.8


class Part(NamedTuple):
    # The class `at-KIND` gives it its colour and texture.
    kind: str
    number: int
    words: str
    # The query of the page that lists its tenants.
    query: dict[str, str | None]


class SpreadBar(NamedTuple):
    spread: SpreadView
    # The tenants that the caller knows of, with or without a record of this name.
    known: int

    @property
    def total(self) -> int:
        return max(self.known, self.spread.total)

    @property
    def at_latest(self) -> int:
        return self.spread.total - self.spread.behind

    @property
    def unrecorded(self) -> int:
        return self.total - self.spread.total

    def count(self, state: str) -> int:
        return sum(getattr(row, state) for row in self.spread.versions)

    @property
    def parts(self) -> list[Part]:
        latest, current = self.spread.latest, VersionState.CURRENT
        parts = [
            Part("latest", self.at_latest, f"at version {latest}", {"show": current, "version": latest}),
            *(
                Part(state, self.count(state), state, {"show": state})
                for state in (VersionState.CHANGING, VersionState.PARTIAL)
            ),
            *self._older_parts(),
            Part("none", self.unrecorded, "with no record", {"show": "none"}),
        ]
        return [part for part in parts if part.number]

    def placed(self) -> Iterator[tuple[Part, float, float]]:
        """Yields each part with its left edge and its width, as percentages."""
        parts, left = self.parts, 0.0
        for part in parts:
            width = _LEAST_WIDTH + (100 - _LEAST_WIDTH * len(parts)) * part.number / self.total
            yield part, round(left, 3), round(width, 3)
            left += width

    def _older_parts(self) -> Iterator[Part]:
        older = [row for row in self.spread.versions[1:] if row.current]
        alone = older if len(older) <= _SHADES else older[: _SHADES - 1]
        for shade, row in enumerate(alone, 1):
            query = {"show": VersionState.CURRENT, "version": row.version}
            yield Part(f"older-{shade}", row.current, f"at {row.version}", query)
        if rest := older[len(alone) :]:
            yield Part(
                f"older-{_SHADES}", sum(row.current for row in rest), f"at {len(rest)} older versions", {}
            )
