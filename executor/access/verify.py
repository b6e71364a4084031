"""Checks the audit log's chain of hashes for edited and missing entries."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from executor.access.audit import ChainHead, Link, hash_of
from executor.access.audit_log import AuditLog
from executor.domain.view import View

_FAULTS_SHOWN = 100


class AuditView(View):
    intact: bool
    entries: int
    # Keep these two outside Redis, because whoever can write to Redis can forge a whole new chain.
    last_number: int
    last_hash: str | None
    faults: list[str]


def verify(audit: AuditLog, against: str | None = None) -> AuditView:
    """Checks the whole log. With `against`, a hash kept from an earlier check, that entry must be there."""
    check = _Check(audit, against)
    faults = check.faults()
    shown = list(islice(faults, _FAULTS_SHOWN))
    if more := sum(1 for _ in faults):
        shown.append(f"And {more:,} more.")
    number, hash = check.last or (0, None)
    return AuditView(
        intact=not shown, entries=check.entries, last_number=number, last_hash=hash, faults=shown
    )


class _Seen(NamedTuple):
    number: int
    hash: str


class _Check:
    def __init__(self, audit: AuditLog, against: str | None) -> None:
        self._audit, self._against = audit, against
        self.entries = 0
        self.last: _Seen | None = None

    def faults(self) -> Iterator[str]:
        # The head is read first, so that entries which are added during the check come after it.
        head = self._audit.head()
        first, kept_from = None, 1
        found_hash, found_head = self._against is None, not head.number
        for link in self._audit.links():
            yield from self._faults_of(link)
            self.entries += 1
            number = link.entry.number if link.entry else self._next_number
            self.last = _Seen(number, link.hash)
            first = first or number
            if link.entry:
                kept_from = link.entry.kept_from
            found_hash |= link.hash == self._against
            found_head |= self.last == (head.number, head.hash)
        if first and first > kept_from:
            yield f"{_entries_are(kept_from, first - 1)} missing."
        if not found_head:
            yield self._fault_of_end(head)
        elif self.entries and not self._audit.head().number:
            yield "The record of which entry is the last is missing."
        if not found_hash:
            yield f"No entry has the hash {self._against}: the log was rewritten, or that entry has expired."

    @property
    def _next_number(self) -> int:
        """The number that the next entry should have."""
        return self.last.number + 1 if self.last else self._audit.head().kept_from

    def _faults_of(self, link: Link) -> Iterator[str]:
        entry = link.entry
        if entry is None or hash_of(link.text) != link.hash:
            yield f"Entry {entry.number if entry else self._next_number} has been edited."
        elif self.last is None:
            return
        elif entry.number > self._next_number:
            # The oldest entries may expire during the check, and are then not missing.
            if entry.number > self._audit.head().kept_from:
                yield f"{_entries_are(self._next_number, entry.number - 1)} missing."
        elif entry.number < self._next_number:
            yield f"Entry {entry.number} is out of order: it comes after entry {self.last.number}."
        elif entry.previous != self.last.hash:
            before = self.last.number
            yield f"Entry {entry.number} does not follow from entry {before}, so one has been edited."

    def _fault_of_end(self, head: ChainHead) -> str:
        if self._next_number <= head.number:
            return f"{_entries_are(self._next_number, head.number)} missing."
        return f"Entry {head.number} is not the one that was written."


def _entries_are(first: int, last: int) -> str:
    return f"Entry {first} is" if first == last else f"Entries {first} to {last} are"
