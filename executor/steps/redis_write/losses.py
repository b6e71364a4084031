"""Finds the writes and restores that a named Redis has lost, as it does if it restarts from a snapshot.

Each leaves a mark on that server as it takes effect, so a mark that is there settles the matter. One that is
missing may only have been evicted, and then the values decide.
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
_LOST_RESTORE = "the Redis of the connection '{}' has lost a restore, and holds the plan's write again"


@dataclass(frozen=True)
class _Noted:
    """A write, and where its Task made it."""

    task_id: str
    stage: int
    step: int
    write: Write


@dataclass(frozen=True)
class _Found:
    """What stands in a write's place now. `values` has a fingerprint for each name."""

    now: Millis
    expiry: int
    size: int
    values: dict[str, bytes]


def find_losses(
    targets: Targets, plan_id: str, journals: Mapping[str, Sequence[JournalEntry]], *, undone: bool
) -> dict[str, tuple[int, str]]:
    """For each Task that has lost something, the stage and why. Raises StepError if a server cannot be read.

    The Tasks are COMPLETED, or with `undone` ROLLED_BACK. The stage is the earliest with a lost write, which
    in an undo is negative. If only restores are lost, it is the earliest stage whose write is back.
    """
    noted = [
        _Noted(task_id, entry.stage, entry.step, write)
        for task_id, journal in journals.items()
        for entry in journal
        for write in Write.among([entry.record])
    ]
    relied_on = _of_latest_undo(noted) if undone else _last_tries(it for it in noted if it.stage >= 0)
    lost_writes: list[_Noted] = []
    lost_restores: list[_Noted] = []
    for connection in {it.write.connection for it in noted if it.write.connection and it.write.receipt}:
        own = [it for it in noted if it.write.connection == connection]
        with targets.redis(connection) as client:
            marks = _read_marks(client, marks_key(targets, plan_id), [it.write for it in own])
            lost_writes += _lost_writes(
                client, marks, [it for it in relied_on if it.write.connection == connection]
            )
            if undone:
                lost_restores += _lost_restores(client, marks, own)

    losses: dict[str, tuple[int, str]] = {}
    for lost, sentence in ((lost_writes, _LOST_WRITE), (lost_restores, _LOST_RESTORE)):
        for it in sorted(lost, key=lambda it: abs(it.stage)):
            losses.setdefault(it.task_id, (it.stage, sentence.format(it.write.connection)))
    return losses


def _last_tries(noted: Iterable[_Noted]) -> list[_Noted]:
    """Only a step's last try is known to have written. They are in the order in which they ran."""
    last: dict[tuple[str, int, int], _Noted] = {}
    for it in noted:
        last.pop((it.task_id, it.stage, it.step), None)
        last[it.task_id, it.stage, it.step] = it
    return list(last.values())


def _of_latest_undo(noted: Sequence[_Noted]) -> list[_Noted]:
    """What `rollback` steps wrote for good. A write over the Task's own value came before a restore."""
    lasting: list[_Noted] = []
    for history in _grouped(noted, lambda it: it.task_id):
        forward = [it.write for it in history if it.stage >= 0]
        start = max((at for at, it in enumerate(history) if it.stage >= 0), default=-1) + 1
        lasting += (it for it in _last_tries(history[start:]) if not _replaced_one_of(it.write, forward))
    return lasting


def _replaced_one_of(write: Write, forward: Sequence[Write]) -> bool:
    def replaced(other: Write, name: str) -> bool:
        written = write.fingerprint(other.after[name])
        return write.fingerprint(write.earlier(name)) == written != write.fingerprint(other.earlier(name))

    return all(any(replaced(other, name) for other in write.alike(forward, name)) for name in write.after)


def _lost_writes(client: Any, marks: set[str], noted: Sequence[_Noted]) -> Iterator[_Noted]:
    def unproved(write: Write) -> bool:
        return write.receipt is not None and write.receipt not in marks

    histories = _grouped(noted, lambda it: (it.task_id, it.write.key))
    doubted = [history for history in histories if any(unproved(it.write) for it in history)]
    answers = _inspect(client, [it.write for history in doubted for it in history])
    needed = _items_needed(it.write for it in noted if it.write.holds == "list")
    for history in doubted:
        writes, found = [it.write for it in history], [next(answers) for _ in history]
        if any(
            unproved(write) and not _stands(write, writes[at + 1 :], found[at], needed.get(write.receipt, 0))
            for at, write in enumerate(writes)
        ):
            # So it was no eviction, and the key's other writes with no receipt are lost too.
            yield from (it for it in history if unproved(it.write))


def _items_needed(pushes: Iterable[Write]) -> dict[str | None, int]:
    """By each push's receipt, how many equal items its list has if neither it nor a later one is lost.

    Tenants may push the same item to one list. A push that found as many there, or more, is a later one.
    """
    needed = {}
    for alike in _grouped(pushes, lambda push: (push.key, push.after[""])):
        counts = sorted(push.equal_items for push in alike)
        for push in alike:
            needed[push.receipt] = push.equal_items + len(counts) - bisect_left(counts, push.equal_items)
    return needed


def _stands(write: Write, later: Sequence[Write], found: _Found, items_needed: int) -> bool:
    """The key is as this write, and the Task's `later` ones to that key, would have left it."""
    if any(it.holds == WHOLE for it in later):
        return True
    if write.holds == WHOLE and later:
        # It was deleted, and filled anew.
        return found.size <= sum(len(it.after) for it in later)
    if _has_expired(write, found):
        return True
    if found.size < items_needed:
        return False
    if write.lapses_at and found.expiry < write.lapses_at - 1 and not any(it.lapses_at for it in later):
        return False
    if write.holds == WHOLE and not write.lapses_at and found.expiry == write.expiry >= 0:
        return False
    return all(
        found.values[name] == write.fingerprint(value)
        for name, value in write.after.items()
        if write.holds == "list" or not write.alike(later, name)
    )


def _has_expired(write: Write, found: _Found) -> bool:
    """A write into a collection keeps that one's deadline, unless it gives its own."""
    deadline = write.lapses_at or (write.expiry if write.holds != WHOLE else -1)
    return 0 <= deadline <= found.now and set(found.values.values()) == {b"absent"}


def _lost_restores(client: Any, marks: set[str], noted: Sequence[_Noted]) -> Iterator[_Noted]:
    doubted = [
        (history, step[0], tries[-1])
        for history in _grouped(noted, lambda it: it.task_id)
        for step in _grouped((it for it in history if it.stage >= 0), lambda it: (it.stage, it.step))
        for tries in undone_together(it.write for it in step)
        if _written_and_not_restored(tries, marks)
    ]
    answers = _inspect(client, [write for _, _, write in doubted])
    for (history, step, write), found in zip(doubted, answers, strict=True):
        if _remains(write, [it.write for it in history], found):
            yield _Noted(step.task_id, step.stage, step.step, write)


def _written_and_not_restored(tries: Sequence[Write], marks: set[str]) -> bool:
    """By the newest mark that the server has: a Task may have been undone more than once."""
    for write in reversed(tries):
        if _restored(write) in marks:
            return False
        if write.receipt in marks:
            return True
    return False


def _remains(write: Write, journal: Sequence[Write], found: _Found) -> bool:
    """Something of the Task is in this write's place, if only the gap that its TTL has left."""
    if write.lapses_at and _has_expired(write, found):
        return write.kind != "none" and not 0 <= write.expiry <= found.now
    return any(
        found.values[name] == write.fingerprint(it.after[name])
        for name in write.after
        for it in write.alike(journal, name)
    )


def _restored(write: Write) -> str:
    return f"restored:{write.id}"


def _read_marks(client: Any, key: str, writes: Sequence[Write]) -> set[str]:
    """Those of these writes' marks that the server has."""
    fields = [field for write in writes if write.receipt for field in (write.receipt, _restored(write))]
    return {field for field, value in zip(fields, client.hmget(key, fields), strict=True) if value}


def _inspect(client: Any, writes: Sequence[Write]) -> Iterator[_Found]:
    with client.pipeline(transaction=False) as pipe:
        for write in writes:
            names = write.after.values() if write.holds == "list" else write.after
            pipe.eval(source("inspect"), 1, write.key, write.holds, *names)
        answers = pipe.execute()
    for write, (now, expiry, size, values) in zip(writes, answers, strict=True):
        yield _Found(now, expiry, size, dict(zip(write.after, values, strict=True)))


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
