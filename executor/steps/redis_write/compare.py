"""Compares a completed Task's writes with what their keys contain now."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from executor.domain.fate import Fate, Reread
from executor.domain.outcomes import StepError
from executor.ledger.claims import JournalEntry
from executor.steps.redis_write.losses import Found, has_expired, inspect
from executor.steps.redis_write.record import WHOLE, Write
from executor.steps.targets import Targets, located


def reread(targets: Targets, journal: Iterable[JournalEntry]) -> dict[tuple[int, int], Reread]:
    """Reads the journal's writes again. Returns them by the indexes of their stages and steps."""
    by_connection = defaultdict[str | None, dict[tuple[int, int], Write]](dict)
    # Only a step's last try is known to have written.
    last_tries = {
        (entry.stage, entry.step): write for entry in journal for write in Write.among([entry.record])
    }
    for position in sorted(last_tries):
        by_connection[last_tries[position].connection][position] = last_tries[position]
    found: dict[tuple[int, int], Reread] = {}
    for connection, writes in by_connection.items():
        keys = [located(write.key, connection) for write in writes.values()]
        try:
            results = list(map(Reread, keys, _fates_of(targets, list(writes.values()))))
        except StepError as error:
            results = [Reread(key, error) for key in keys]
        found |= dict(zip(writes, results, strict=True))
    return found


def _fates_of(targets: Targets, writes: Sequence[Write]) -> list[Fate]:
    """Returns the fate of each write. They are on one connection, in the order in which they were made.

    Raises StepError if the server cannot be read.
    """
    with targets.redis(writes[0].connection) as client:
        found = list(inspect(client, writes))
    later, fates = defaultdict[str, list[Write]](list), []
    for write, now in zip(reversed(writes), reversed(found), strict=True):
        fates.append(_fate(write, later[write.key], now))
        later[write.key].append(write)
    return fates[::-1]


def _fate(write: Write, later: Sequence[Write], found: Found) -> Fate:
    if any(other.holds == WHOLE for other in later):
        return Fate.REPLACED
    if write.holds == WHOLE and later:
        # The key was deleted and filled again, so it must have no more entries than the Task has added.
        return Fate.HOLDS if found.size <= sum(len(other.after) for other in later) else Fate.BACK
    if not (names := list(_last_written(write, later))):
        return Fate.REPLACED
    if not (wrong := [name for name in names if found.values[name] != write.fingerprint(write.after[name])]):
        sets_expiry = write.lapses_at and not any(other.lapses_at for other in later)
        return Fate.OTHER_EXPIRY if sets_expiry and found.expiry == -1 else Fate.HOLDS
    if any(has_expired(each, found) for each in (write, *later)):
        return Fate.EXPIRED
    if write.holds == "list":
        return Fate.TAKEN
    if write.after[wrong[0]] is None:
        return Fate.BACK
    return Fate.MISSING if found.values[wrong[0]] == write.fingerprint(None) else Fate.CHANGED


def _last_written(write: Write, later: Sequence[Write]) -> Iterator[str]:
    """Yields the parts of the write that no later one has replaced. A push replaces nothing."""
    return (name for name in write.after if write.holds == "list" or not write.to_same_part(later, name))
