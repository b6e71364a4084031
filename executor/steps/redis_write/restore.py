"""Puts back what a write journalled."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from executor.application.step.context import RestoreContext
from executor.application.step.outcomes import StepError
from executor.domain.failure import CHANGED
from executor.steps.redis_write.record import WHOLE, Write
from executor.steps.redis_write.scripts import marks_key, run_fenced

_CHECKSUM_BYTES = 8


def restore(undo: RestoreContext) -> Iterator[str]:
    """Yields what was beyond reach."""
    journal = Write.among(undo.journal.all)
    for tries in reversed(undone_together(Write.among(undo.journal.own))):
        writes, force = tries, undo.force
        if delete := _lost_delete(undo, tries[-1], journal):
            writes, force = [delete], True
        key, arguments = writes[0].key, _arguments(writes, journal, force)
        match run_fenced("restore", undo.resources, undo.guard, undo.plan.id, writes[0], *arguments):
            case "changed":
                raise StepError(
                    f"{key} has been changed by someone else since, and is left alone", code=CHANGED
                )
            case "expired":
                raise StepError(f"{key} has expired under the plan's ttl, with all else in it", code=CHANGED)
            case "taken":
                yield f"the item pushed to {key} had left the list"
            case "prolonged":
                yield f"the expiry of {key}, which someone else has put off since"


def undone_together(writes: Iterable[Write]) -> list[list[Write]]:
    """The tries of a step that wrote to one place are undone together. Each push is its own."""
    tries: dict[tuple[object, ...], list[Write]] = {}
    for write in writes:
        tries.setdefault((write.where, write.holds, write.id * (write.holds == "list")), []).append(write)
    return list(tries.values())


def _lost_delete(undo: RestoreContext, write: Write, journal: Sequence[Write]) -> Write | None:
    """The Task deleted a collection to fill it anew, and the server has gone back to the old one.

    A member that both have would pass for the Task's own, and be removed. So it is restored whole.
    """
    earlier = takewhile(lambda it: it != write, journal)
    deletes = [it for it in earlier if it.where == write.where and it.holds == WHOLE]
    if write.holds == WHOLE or not deletes or not (delete := deletes[-1]).receipt:
        return None
    if not write.receipt or delete.kind in ("none", "string"):
        return None
    with undo.resources.redis(write.connection) as client:
        if any(client.hmget(marks_key(undo.resources, undo.plan.id), delete.receipt, write.receipt)):
            return None
        dumps = client.dump(write.key), delete.earlier("")
    # A restart can change the order of the members, and with it the checksum at the end.
    found, deleted = (Counter((dump or b"")[:-_CHECKSUM_BYTES]) for dump in dumps)
    return delete if found == deleted else None


def _arguments(writes: Sequence[Write], journal: Sequence[Write], force: bool) -> list[str | bytes]:
    last = writes[-1]
    values: list[str | bytes] = []
    parts = []
    # JSON cannot hold any bytes, so it gives each fingerprint's place among the last arguments.
    known: dict[bytes, int] = {}

    def places(*fingerprints: bytes) -> list[int]:
        return [known.setdefault(it, len(known) + 1) for it in fingerprints]

    for name in dict.fromkeys(name for write in writes for name in write.after):
        own, every = last.alike(writes, name), last.alike(journal, name)
        earlier = own[-1].earlier(name)
        before, original = last.fingerprint(earlier), last.fingerprint(every[0].earlier(name))
        parts.append(
            {
                "existed": earlier is not None,
                "expiry": str(own[-1].field_expiries.get(name, "")) or False,
                # What the Task's own writes can have left there, and what shows that it is back as it was.
                "ours": places(*(last.fingerprint(it.after[name]) for it in every)),
                "back": places(before, original),
                "unchanged": all(last.fingerprint(it.after[name]) == before for it in own),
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
        "parts": parts,
    }
    return [json.dumps(described), *values, *known]
