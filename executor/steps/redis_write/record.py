"""The journal record of one write: what was there before, and what the write leaves."""

import hashlib
import json
from base64 import b64decode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, Self

from executor.domain.events import Millis
from executor.steps.context import Journal

# The `holds` of a write that replaces or deletes the whole key.
WHOLE = "whole"


@dataclass(frozen=True)
class Write:
    """One try of a write. Its field names are stored in journals.

    A write has one or more parts: hash fields, a member, or the key itself, whose name is ''. `before` (in
    Base64) and `after` give each part's value, or None where there is none.
    """

    key: str
    # WHOLE, or the type of the collection that it writes into.
    holds: str
    # Identifies the step in the plan's marks, which write.lua describes. All its tries have the same one.
    mark: str
    # The key's type before the write, and its expiry: a time, -1 for never, or -2 if there was no key.
    kind: str
    expiry: int
    before: dict[str, str | None]
    after: dict[str, str | None]
    # The earliest time at which the write's own TTL can end.
    lapses_at: Millis | None
    connection: str | None = None
    # When each hash field was to expire before the write, for the fields that had an expiry.
    field_expiries: dict[str, Millis] = field(default_factory=dict)
    # The field that this try sets in the plan's marks when it takes effect. Older records have none.
    receipt: str | None = None
    # For a push on a named connection: how many equal items the list had before.
    equal_items: int = 0

    @classmethod
    def among(cls, records: Iterable[Mapping[str, Any]]) -> list[Self]:
        """Picks out the writes from a journal, which also contains custom steps' records."""
        return [cls(**record) for record in records if "mark" in record]

    @property
    def where(self) -> tuple[str | None, str]:
        return self.connection, self.key

    @property
    def id(self) -> str:
        return hashlib.sha256(json.dumps([self.mark, self.after]).encode()).hexdigest()[:32]

    @property
    def found(self) -> dict[str, bytes | None]:
        return {name: self.earlier(name) for name in self.before}

    @property
    def changes_nothing(self) -> bool:
        return all(
            self.fingerprint(self.earlier(name)) == self.fingerprint(self.after[name]) for name in self.after
        )

    @property
    def deletes(self) -> bool:
        """Tells whether the write removes something that existed."""
        return None in self.after.values() and any(self.before.values())

    def earlier(self, name: str) -> bytes | None:
        encoded = self.before[name]
        return None if encoded is None else b64decode(encoded)

    def fingerprint(self, value: str | bytes | None) -> bytes:
        """Returns the same text as values.lua does.

        It is not a hash, because `memory://` has no `sha1hex`.
        """
        if value is None:
            return b"absent"
        if self.holds == "zset":
            value = f"{float(value):.17g}"
        raw = value.encode() if isinstance(value, str) else value
        return raw if len(raw) > len("foreign") and not raw.startswith(b"=") else b"=" + raw

    def to_same_part(self, writes: Sequence["Write"], name: str) -> list["Write"]:
        """Returns those of `writes` that write the part `name` of the same key."""
        return [
            write
            for write in writes
            if (write.where, write.holds) == (self.where, self.holds) and name in write.after
        ]

    def with_original_values(self, journal: Journal, now: Millis) -> Self:
        """Returns the record to journal for a step that may have been tried before.

        If a part contains what the Task itself wrote, its `before` is taken from the earlier try. If someone
        else has written to it between the tries, their value is the one to restore.
        """
        if not (tries := Write.among(journal.own)):
            return self
        on_key = Write.among(journal.on_key(self.where))
        if self._follows_own_delete(tries[0], on_key):
            return self
        write = self
        for name in self.after:
            if (own := self.to_same_part(tries, name)) and self._finds_own_work(name, on_key, now):
                last = own[-1]
                before = {**write.before, name: last.before[name]}
                expiries = {other: time for other, time in write.field_expiries.items() if other != name}
                expiries |= {other: time for other, time in last.field_expiries.items() if other == name}
                write = replace(
                    write, kind=last.kind, expiry=last.expiry, before=before, field_expiries=expiries
                )
        return write

    def _follows_own_delete(self, first_try: "Write", on_key: Sequence["Write"]) -> bool:
        """Tells whether an earlier step of the Task has just deleted the collection.

        If so, what this try has read is right, even if the server has lost that step's first delete.
        """
        earlier = takewhile(lambda write: write != first_try, on_key)
        return self.holds != WHOLE and any(write.holds == on_key[-1].holds == WHOLE for write in earlier)

    def _finds_own_work(self, name: str, on_key: Sequence["Write"], now: Millis) -> bool:
        """Tells whether the part's current value may be the result of the Task's own writes."""
        found = self.earlier(name)
        # If the Task has both replaced the key and written into it, any value may be its own.
        if any(write.holds != self.holds for write in on_key):
            return True
        if found is None and any(write.lapses_at and write.lapses_at <= now for write in on_key):
            return True
        return self.fingerprint(found) in {
            self.fingerprint(write.after[name]) for write in self.to_same_part(on_key, name)
        }
