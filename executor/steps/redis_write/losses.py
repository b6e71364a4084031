"""Finds the writes and restores that a named Redis has lost, such as by restarting from a snapshot.

Each write or restore leaves a mark on that server when it takes effect. If the mark is there, nothing was
lost. A missing mark may only have been evicted, so then the key's values decide.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from executor.domain.events import Millis
from executor.ledger.claims import JournalEntry
from executor.steps.redis_write.record import WHOLE, Write
from executor.steps.redis_write.restore import undone_together
from executor.steps.redis_write.scripts import marks_key, source
from executor.steps.targets import Targets

T = TypeVar("T")
_LOST_WRITE = (
    "the Redis of the connection '{}' has lost a write; it may have restarted from an older snapshot"
)
_LOST_RESTORE = "the Redis of the connection '{}' has lost a restore, so the plan's value is back"


@dataclass(frozen=True)
class _Entry:
    """A journalled write, with the Task, stage and step that made it. In an undo, `stage` is negative."""

    task_id: str
    stage: int
    step: int
    write: Write


@dataclass(frozen=True)
class Found:
    """The result of inspect.lua: what a write's key contains now. `values` has each part's fingerprint."""

    now: Millis
    expiry: int
    size: int
    values: dict[str, bytes]


def find_losses(
    targets: Targets, plan_id: str, journals: Mapping[str, Sequence[JournalEntry]], *, undone: bool
) -> dict[str, tuple[int, str]]:
    """Returns a stage and a reason for each Task that has lost something.

    The Tasks are COMPLETED, or ROLLED_BACK if `undone` is set. The stage is the earliest that has lost a
    write, and is negative in an undo. If only restores are lost, it is the earliest stage whose write is
    back. Raises StepError if a server cannot be read.
    """
    entries = [
        _Entry(task_id, entry.stage, entry.step, write)
        for task_id, journal in journals.items()
        for entry in journal
        for write in Write.among([entry.record])
    ]
    if undone:
        relied_on = _lasting_rollback_writes(entries)
    else:
        relied_on = _last_tries(entry for entry in entries if entry.stage >= 0)
    lost_writes: list[_Entry] = []
    lost_restores: list[_Entry] = []
    with_receipts = (entry.write for entry in entries if entry.write.receipt)
    for connection in {write.connection for write in with_receipts if write.connection}:
        own = [entry for entry in entries if entry.write.connection == connection]
        with targets.redis(connection) as client:
            marks = _read_marks(client, marks_key(targets, plan_id), [entry.write for entry in own])
            lost_writes += _lost_writes(
                client, marks, [entry for entry in relied_on if entry.write.connection == connection]
            )
            if undone:
                lost_restores += _lost_restores(client, marks, own)

    losses: dict[str, tuple[int, str]] = {}
    for lost, sentence in ((lost_writes, _LOST_WRITE), (lost_restores, _LOST_RESTORE)):
        for entry in sorted(lost, key=lambda entry: abs(entry.stage)):
            losses.setdefault(entry.task_id, (entry.stage, sentence.format(entry.write.connection)))
    return losses


def _last_tries(entries: Iterable[_Entry]) -> list[_Entry]:
    """Returns each step's last try, in the order in which they ran.

    Only that try is known to have written.
    """
    last: dict[tuple[str, int, int], _Entry] = {}
    for entry in entries:
        last.pop((entry.task_id, entry.stage, entry.step), None)
        last[entry.task_id, entry.stage, entry.step] = entry
    return list(last.values())


def _lasting_rollback_writes(entries: Sequence[_Entry]) -> list[_Entry]:
    """Returns the writes that `rollback` steps made in each Task's latest undo, and that should remain.

    A write over the Task's own value is left out, because a restore has replaced it since.
    """
    lasting: list[_Entry] = []
    for history in _grouped(entries, lambda entry: entry.task_id):
        forward = [entry.write for entry in history if entry.stage >= 0]
        start = max((at for at, entry in enumerate(history) if entry.stage >= 0), default=-1) + 1
        lasting += (
            entry for entry in _last_tries(history[start:]) if not _replaced_one_of(entry.write, forward)
        )
    return lasting


def _replaced_one_of(write: Write, forward: Sequence[Write]) -> bool:
    """Tells whether every part of `write` replaced a value that one of the `forward` writes had changed."""

    def replaced(other: Write, name: str) -> bool:
        written = write.fingerprint(other.after[name])
        return write.fingerprint(write.earlier(name)) == written != write.fingerprint(other.earlier(name))

    return all(
        any(replaced(other, name) for other in write.to_same_part(forward, name)) for name in write.after
    )


def _lost_writes(client: Any, marks: set[str], entries: Sequence[_Entry]) -> Iterator[_Entry]:
    def unproved(write: Write) -> bool:
        return write.receipt is not None and write.receipt not in marks

    histories = _grouped(entries, lambda entry: (entry.task_id, entry.write.key))
    doubted = [history for history in histories if any(unproved(entry.write) for entry in history)]
    answers = inspect(client, [entry.write for history in doubted for entry in history])
    needed = _items_needed(entry.write for entry in entries if entry.write.holds == "list")
    for history in doubted:
        writes, found = [entry.write for entry in history], [next(answers) for _ in history]
        if any(
            unproved(write)
            and not _is_in_effect(write, writes[at + 1 :], found[at], needed.get(write.receipt, 0))
            for at, write in enumerate(writes)
        ):
            # The receipt was not just evicted, so the key's other writes that have no receipt are lost too.
            yield from (entry for entry in history if unproved(entry.write))


def _items_needed(pushes: Iterable[Write]) -> dict[str | None, int]:
    """Returns, by receipt, how many equal items a push's list has if it and all later pushes are there.

    Tenants may push the same item to one list. A push counts as later if it found at least as many equal
    items.
    """
    needed = {}
    for equal_pushes in _grouped(pushes, lambda push: (push.key, push.after[""])):
        counts = sorted(push.equal_items for push in equal_pushes)
        for push in equal_pushes:
            needed[push.receipt] = push.equal_items + len(counts) - bisect_left(counts, push.equal_items)
    return needed


def _is_in_effect(write: Write, later: Sequence[Write], found: Found, items_needed: int) -> bool:
    """Tells whether the key is as this write, and the Task's `later` ones to it, would have left it."""
    if any(other.holds == WHOLE for other in later):
        return True
    if write.holds == WHOLE and later:
        # The key was deleted and filled again, so it must have no more entries than the Task has added.
        return found.size <= sum(len(other.after) for other in later)
    if has_expired(write, found):
        return True
    if found.size < items_needed:
        return False
    if write.lapses_at and found.expiry < write.lapses_at - 1 and not any(other.lapses_at for other in later):
        return False
    if write.holds == WHOLE and not write.lapses_at and found.expiry == write.expiry >= 0:
        return False
    return all(
        found.values[name] == write.fingerprint(value)
        for name, value in write.after.items()
        if write.holds == "list" or not write.to_same_part(later, name)
    )


def has_expired(write: Write, found: Found) -> bool:
    """Tells whether the write is gone because its key has expired.

    A write into a collection keeps the collection's expiry, unless it sets its own.
    """
    deadline = write.lapses_at or (write.expiry if write.holds != WHOLE else -1)
    return 0 <= deadline <= found.now and set(found.values.values()) == {b"absent"}


def _lost_restores(client: Any, marks: set[str], entries: Sequence[_Entry]) -> Iterator[_Entry]:
    doubted = []
    for history in _grouped(entries, lambda entry: entry.task_id):
        forward = (entry for entry in history if entry.stage >= 0)
        for step in _grouped(forward, lambda entry: (entry.stage, entry.step)):
            for tries in undone_together(entry.write for entry in step):
                if _written_and_not_restored(tries, marks):
                    doubted.append((history, step[0], tries[-1]))
    answers = inspect(client, [write for _, _, write in doubted])
    for (history, first, write), found in zip(doubted, answers, strict=True):
        if _remains(write, [entry.write for entry in history], found):
            yield _Entry(first.task_id, first.stage, first.step, write)


def _written_and_not_restored(tries: Sequence[Write], marks: set[str]) -> bool:
    """Goes by the newest try that has left a mark, because a Task may have been undone more than once."""
    for write in reversed(tries):
        if _restored(write) in marks:
            return False
        if write.receipt in marks:
            return True
    return False


def _remains(write: Write, journal: Sequence[Write], found: Found) -> bool:
    """Tells whether the key has a value that the Task wrote, or is missing only because of the Task's TTL."""
    if write.lapses_at and has_expired(write, found):
        return write.kind != "none" and not 0 <= write.expiry <= found.now
    return any(
        found.values[name] == write.fingerprint(other.after[name])
        for name in write.after
        for other in write.to_same_part(journal, name)
    )


def _restored(write: Write) -> str:
    return f"restored:{write.id}"


def _read_marks(client: Any, key: str, writes: Sequence[Write]) -> set[str]:
    """Returns the receipts and restore marks that the server has for these writes."""
    fields = [field for write in writes if write.receipt for field in (write.receipt, _restored(write))]
    return {field for field, value in zip(fields, client.hmget(key, fields), strict=True) if value}


def inspect(client: Any, writes: Sequence[Write]) -> Iterator[Found]:
    """Calls inspect.lua for each write."""
    with client.pipeline(transaction=False) as pipe:
        for write in writes:
            names = write.after.values() if write.holds == "list" else write.after
            pipe.eval(source("inspect"), 1, write.key, write.holds, *names)
        answers = pipe.execute()
    for write, (now, expiry, size, values) in zip(writes, answers, strict=True):
        yield Found(now, expiry, size, dict(zip(write.after, values, strict=True)))


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
