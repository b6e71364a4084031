"""What a write journals, and how that is put back."""

import hashlib
import json
from base64 import b64decode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from executor.application.step import StepError, UndoContext
from executor.steps.redis_write.scripts import run_fenced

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
    lapses_at: int | None

    @property
    def id(self) -> str:
        return hashlib.sha256(json.dumps([self.mark, self.after]).encode()).hexdigest()[:32]

    def earlier(self, name: str) -> bytes | None:
        encoded = self.before[name]
        return None if encoded is None else b64decode(encoded)


def restore(undo: UndoContext) -> Iterator[str]:
    """Yields what was beyond reach."""
    journal = [Write(**entry.record) for entry in undo.journal]
    # A step that ran again wrote to the same place again, and its first record stands. Each push is its own.
    tries: dict[tuple[str, ...], list[Write]] = {}
    for write in (Write(**entry.record) for entry in undo.entries):
        tries.setdefault((write.key, write.holds, write.id * (write.holds == "list")), []).append(write)

    for writes in reversed(tries.values()):
        key = writes[0].key
        match run_fenced(
            "restore", undo.resources, undo.guard, undo.plan.id, key, *_arguments(writes, journal, undo)
        ):
            case "changed":
                raise StepError(
                    f"{key} has been changed by someone else since, and is left alone", code="CHANGED"
                )
            case "expired":
                raise StepError(
                    f"{key} has expired under the plan's ttl, with all else in it", code="CHANGED"
                )
            case "taken":
                yield f"the item pushed to {key} had left the list"


def _arguments(writes: Sequence[Write], journal: Sequence[Write], undo: UndoContext) -> list[str | bytes]:
    first = writes[0]
    values: list[str | bytes] = []
    parts = []
    for name in dict.fromkeys(name for write in writes for name in write.after):
        own = [write for write in writes if name in write.after]
        every = [it for it in journal if (it.key, it.holds) == (first.key, first.holds) and name in it.after]
        earlier = own[0].earlier(name)
        before, original = (_fingerprint(first.holds, it.earlier(name)) for it in (own[0], every[0]))
        parts.append(
            {
                "existed": earlier is not None,
                # What the Task's own writes can have left there, and what shows that it is back as it was.
                "ours": {_fingerprint(first.holds, it.after[name]): True for it in every},
                "back": {before: True, original: True},
                "unchanged": all(_fingerprint(first.holds, it.after[name]) == before for it in own),
            }
        )
        values += [name, (first.after[name] if first.holds == "list" else earlier) or b""]
    described = {
        "id": first.id,
        "marks": list(dict.fromkeys(write.mark for write in writes)),
        "holds": first.holds,
        "kind": first.kind,
        "expiry": first.expiry,
        "lapses_at": min((write.lapses_at for write in writes if write.lapses_at), default=False),
        "force": undo.force,
        "parts": parts,
    }
    return [json.dumps(described), *values]


def _fingerprint(holds: str, value: str | bytes | None) -> str:
    """As restore.lua takes it."""
    if value is None:
        return "absent"
    if holds == "zset":
        value = f"{float(value):.17g}"
    return hashlib.sha1(
        value.encode() if isinstance(value, str) else value, usedforsecurity=False
    ).hexdigest()
