"""A tenant's record for one plan name, as ledger/lua/lib/versions.lua stores it."""

from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

from executor.domain.events import Millis
from executor.domain.task import plan_id_of
from executor.domain.task.standing import Standing
from executor.ledger.codec import Codec, Stored


class VersionState(StrEnum):
    CURRENT = "current"
    CHANGING = "changing"
    # A later Task failed half-way, or was not wholly undone.
    PARTIAL = "partial"


class Entry(NamedTuple):
    """A change that is still in effect on the tenant."""

    # It is empty for a version that a person recorded.
    task_id: str
    version: str
    standing: Standing
    order: int
    at: Millis
    queue_name: str
    submitter: str

    @property
    def plan_id(self) -> str | None:
        return plan_id_of(self.task_id) if self.task_id else None


class Record(NamedTuple):
    state: VersionState
    # The numbers of two entries, from 1. A number is 0 if there is no such entry.
    reached_number: int
    unfinished_number: int
    entries: list[Entry]

    @property
    def reached(self) -> Entry | None:
        """The entry whose version the tenant last had whole."""
        return self.entries[self.reached_number - 1] if self.reached_number else None

    @property
    def unfinished(self) -> Entry | None:
        """The entry that makes the tenant CHANGING or PARTIAL."""
        return self.entries[self.unfinished_number - 1] if self.unfinished_number else None

    @property
    def shown(self) -> list[Entry]:
        """Those of the two entries above that there are. A record has at least one."""
        return [entry for entry in (self.reached, self.unfinished) if entry]

    @property
    def version(self) -> str | None:
        return self.reached.version if self.reached else None

    def is_at(self, version: str) -> bool:
        return self.state is VersionState.CURRENT and self.version == version

    def has_one_of(self, versions: Collection[str], on_its_way_to: str | None = None) -> bool:
        """Tells whether the tenant has one of the versions whole, but for tries to reach `on_its_way_to`."""
        since = [
            entry
            for number, entry in enumerate(self.entries, 1)
            if number > self.reached_number or entry.standing is Standing.CHANGING
        ]
        return self.version in versions and all(entry.version == on_its_way_to for entry in since)


RECORD = Codec(Stored[Record])
