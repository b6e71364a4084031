"""Puts back what a write journalled."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import takewhile
from typing import NamedTuple

from executor.domain.failure import CHANGED
from executor.domain.outcomes import StepError
from executor.steps.context import RestoreContext
from executor.steps.redis_write.record import WHOLE, Write
from executor.steps.redis_write.scripts import marks_key, run_fenced

_CHECKSUM_BYTES = 8


class RestoreResult(StrEnum):
    """The results of restore.lua, whose head explains them."""

    OK = "ok"
    TAKEN = "taken"
    PROLONGED = "prolonged"
    CHANGED = "changed"
    EXPIRED = "expired"


class NeedsHistory(NamedTuple):
    """Nothing was restored, because the key has these fingerprints, and not those that the step wrote."""

    found: list[bytes]


def restore(undo: RestoreContext) -> Iterator[str]:
    """Restores the step's writes, the last first. Yields a description of whatever it cannot take back."""
    for tries in reversed(undone_together(Write.among(undo.journal.own))):
        writes, force = tries, undo.force
        if delete := _lost_delete(undo, tries[-1]):
            writes, force = [delete], True
        key = writes[0].key
        match _put_back(undo, writes, force):
            case RestoreResult.CHANGED:
                raise StepError(
                    f"{key} has been changed by someone else since the plan wrote it, so it is left alone; "
                    "roll back with --force to put the old value back anyway",
                    code=CHANGED,
                )
            case RestoreResult.EXPIRED:
                raise StepError(
                    f"{key} has expired under the plan's ttl, and its other entries cannot be restored; "
                    "roll back with --force to restore only what the plan replaced",
                    code=CHANGED,
                )
            case RestoreResult.TAKEN:
                yield f"the item pushed to {key} had left the list"
            case RestoreResult.PROLONGED:
                yield f"the expiry of {key}, which someone else has extended since"


def undone_together(writes: Iterable[Write]) -> list[list[Write]]:
    """Groups a step's tries by key, because each group is undone at once. Different pushes stay apart."""
    tries: dict[tuple[object, ...], list[Write]] = {}
    for write in writes:
        push_id = write.id if write.holds == "list" else None
        tries.setdefault((write.where, write.holds, push_id), []).append(write)
    return list(tries.values())


def _lost_delete(undo: RestoreContext, write: Write) -> Write | None:
    """Returns the Task's earlier delete of this collection, if the server has lost both it and `write`.

    The Task deleted the collection to fill it again, and the server has gone back to the old one. A member
    that is in both would look like the Task's own, and be removed. So the caller restores the delete instead.
    """
    if write.holds == WHOLE or not write.receipt or _has_receipt(undo, write):
        return None
    earlier = takewhile(lambda other: other != write, Write.among(undo.journal.on_key(write.where)))
    deletes = [other for other in earlier if other.holds == WHOLE]
    if not deletes or not (delete := deletes[-1]).receipt:
        return None
    if delete.kind in ("none", "string") or _has_receipt(undo, delete):
        return None
    with undo.resources.redis(write.connection) as client:
        dumps = client.dump(write.key), delete.earlier("")
    # A restart can change the order of the members, and with it the checksum at the end.
    found, deleted = (Counter((dump or b"")[:-_CHECKSUM_BYTES]) for dump in dumps)
    return delete if found == deleted else None


def _has_receipt(undo: RestoreContext, write: Write) -> bool:
    with undo.resources.redis(write.connection) as client:
        return any(client.hmget(marks_key(undo.resources, undo.plan.id), write.receipt))


def _put_back(undo: RestoreContext, writes: Sequence[Write], force: bool) -> RestoreResult:
    """Reads the Task's other writes to the key only if the key does not contain what this step wrote."""
    result = _run_restore(undo, writes, writes, force, found=None)
    if isinstance(result, NeedsHistory):
        history = Write.among(undo.journal.on_key(writes[0].where))
        # The key may expire between the two calls.
        found = {*result.found, writes[0].fingerprint(None)}
        result = _run_restore(undo, writes, history, force, found)
    assert isinstance(result, RestoreResult)  # The script asks for the history only if it was given none.
    return result


def _run_restore(
    undo: RestoreContext,
    writes: Sequence[Write],
    history: Sequence[Write],
    force: bool,
    found: Collection[bytes] | None,
) -> RestoreResult | NeedsHistory:
    """Calls restore.lua for `writes`, which are the tries of one step.

    `found` has the fingerprints that an earlier call saw, if there was one. Of the values in `history`, only
    those are sent.
    """
    last = writes[-1]
    values: list[str | bytes] = []
    parts = []
    # JSON cannot carry arbitrary bytes, so fingerprints are arguments, and the JSON gives their positions.
    known: dict[bytes, int] = {}

    def positions(*fingerprints: bytes) -> list[int]:
        return [
            known.setdefault(value, len(known) + 1)
            for value in fingerprints
            if found is None or value in found
        ]

    for name in dict.fromkeys(name for write in writes for name in write.after):
        own, every = last.to_same_part(writes, name), last.to_same_part(history, name)
        earlier = own[-1].earlier(name)
        before, original = last.fingerprint(earlier), last.fingerprint(every[0].earlier(name))
        # The first call needs only what the step last wrote.
        ours, back = (own[-1:], ()) if found is None else (every, (before, original))
        parts.append(
            {
                "existed": earlier is not None,
                "expiry": str(own[-1].field_expiries.get(name, "")) or False,
                "ours": positions(*(last.fingerprint(write.after[name]) for write in ours)),
                "back": positions(*back),
                "unchanged": all(last.fingerprint(write.after[name]) == before for write in own),
            }
        )
        values += [name, (last.after[name] if last.holds == "list" else earlier) or b""]
    described = {
        "id": last.id,
        "marks": list(dict.fromkeys(write.mark for write in writes)),
        "receipts": all(write.receipt for write in writes) and [write.receipt for write in writes],
        "holds": last.holds,
        "kind": last.kind,
        "expiry": last.expiry,
        "lapses_at": min((write.lapses_at for write in writes if write.lapses_at), default=False),
        "force": force,
        "knows_history": found is not None,
        "parts": parts,
    }
    arguments = [json.dumps(described), *values, *known]
    answer = run_fenced("restore", undo.resources, undo.guard, undo.plan.id, writes[0], None, *arguments)
    return RestoreResult(answer) if isinstance(answer, str) else NeedsHistory(answer)
