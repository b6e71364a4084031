"""What a write journals."""

import hashlib
import json
from base64 import b64decode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, Self

from executor.domain.events import Millis
from executor.steps.context import Journal

# A write that replaces or deletes its key, rather than a part of it.
WHOLE = "whole"


@dataclass(frozen=True)
class Write:
    """`before` (in Base64) and `after` are by field or member, or under '' for the key itself."""

    key: str
    # WHOLE, or the type of the collection that it writes into.
    holds: str
    # Tells this step's write from any other, in the plan's marks.
    mark: str
    # The key's type beforehand, and its expiry: a deadline, -1 for none, or -2 if there was no key.
    kind: str
    expiry: int
    before: dict[str, str | None]
    after: dict[str, str | None]
    # The earliest time at which the write's own TTL can pass.
    lapses_at: Millis | None
    connection: str | None = None
    # The deadlines that the hash's fields had beforehand, for those that had one.
    field_expiries: dict[str, Millis] = field(default_factory=dict)
    # The field that this very try sets in the plan's marks as it writes. Older records have none.
    receipt: str | None = None
    # For a push on a named connection: how many items equal to its own the list had beforehand.
    equal_items: int = 0

    @classmethod
    def among(cls, records: Iterable[Mapping[str, Any]]) -> list[Self]:
        """Custom steps keep their records in the same journal."""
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
        """It removes something that was there."""
        return None in self.after.values() and any(self.before.values())

    def earlier(self, name: str) -> bytes | None:
        encoded = self.before[name]
        return None if encoded is None else b64decode(encoded)

    def fingerprint(self, value: str | bytes | None) -> bytes:
        """As values.lua gives it. No digest, because the scripts of `memory://` have no `sha1hex`."""
        if value is None:
            return b"absent"
        if self.holds == "zset":
            value = f"{float(value):.17g}"
        raw = value.encode() if isinstance(value, str) else value
        return raw if len(raw) > len("foreign") and not raw.startswith(b"=") else b"=" + raw

    def to_same_part(self, writes: Sequence["Write"], name: str) -> list["Write"]:
        """Those that write to the same place."""
        return [
            write
            for write in writes
            if (write.where, write.holds) == (self.where, self.holds) and name in write.after
        ]

    def with_original_values(self, journal: Journal, now: Millis) -> Self:
        """The value before is not what the Task itself left, but may be what another wrote between tries."""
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
        """An earlier step has just emptied the collection. The server may have lost its earlier delete."""
        earlier = takewhile(lambda write: write != first_try, on_key)
        return self.holds != WHOLE and any(write.holds == on_key[-1].holds == WHOLE for write in earlier)

    def _finds_own_work(self, name: str, on_key: Sequence["Write"], now: Millis) -> bool:
        found = self.earlier(name)
        # A Task that has written both to the key and into it may have left anything.
        if any(write.holds != self.holds for write in on_key):
            return True
        if found is None and any(write.lapses_at and write.lapses_at <= now for write in on_key):
            return True
        return self.fingerprint(found) in {
            self.fingerprint(write.after[name]) for write in self.to_same_part(on_key, name)
        }
