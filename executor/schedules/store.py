"""Reads and writes schedules in Redis."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from secrets import token_hex
from typing import Any

from executor.domain import limits
from executor.domain.errors import ExecutorError, NewerFormat
from executor.domain.events import Millis
from executor.domain.schedule.execution import Execution
from executor.domain.schedule.state import Schedule
from executor.ledger.codec import DATA
from executor.ledger.connection import Connection, IndexEntry, chunks, chunks_by_size
from executor.schedules.counts import ALL
from executor.schedules.saving import EXECUTION, SCHEDULE, MessageOf, Saving, encode

_PAGE = 100
_DRAFT_SECONDS = 600
_POSTPONE_MILLIS = 10_000


@dataclass(frozen=True)
class Found:
    """The schedules that one read found, all as of the moment `now`."""

    now: Millis
    schedules: list[Schedule]
    # The error for each schedule that cannot be read, by id.
    unreadable: dict[str, Exception]
    # Since when a beat has been running without a gap. None if no beat is running.
    watched_since: Millis | None
    # Only from `take`: the milliseconds until the next firing.
    next_in: int | None = None
    # Only from `pages`: each schedule's cursor in the list, by id.
    index_entries: Mapping[str, IndexEntry] = field(default_factory=dict)


@dataclass(frozen=True)
class _Request:
    """The Celery request on whose behalf schedules are saved."""

    id: str
    applied: str | None


class ScheduleStore:
    def __init__(
        self, connection: Connection, message_of: MessageOf, request: _Request | None = None
    ) -> None:
        self._connection, self._key, self._message_of = connection, connection.key, message_of
        self._request = request

    def for_request(self, id: str, applied: str | None) -> "ScheduleStore":
        """Returns a store that saves each schedule at most once for this Celery request.

        It records the schedules that it has saved at the key `applied`.
        """
        return ScheduleStore(self._connection, self._message_of, _Request(id, applied))

    def read(self, ids: Sequence[str]) -> Found:
        return self._read(ids=ids)

    def identified(self, identities: Sequence[str]) -> Found:
        """Reads the schedules that have these identities."""
        parts = [self._read(identities=part) for part in chunks(identities, _PAGE)]
        schedules = [schedule for part in parts for schedule in part.schedules]
        unreadable = {id: error for part in parts for id, error in part.unreadable.items()}
        return Found(parts[-1].now, schedules, unreadable, parts[-1].watched_since)

    def take(self, *, firing: bool) -> Found:
        """Returns a batch of schedules whose executions are due for a poll.

        With `firing`, the caller is a beat, and first gets the schedules that are due to fire.
        """
        return self._decode(*self._connection.run("schedules/take", firing=firing))

    def has_beat(self) -> bool:
        """Returns whether any beat is running."""
        return self._read().watched_since is not None

    def postpone(self, schedule_id: str, *, firing: bool) -> None:
        """Keeps `take` from returning the schedule for a while."""
        later = {schedule_id: self._connection.now() + _POSTPONE_MILLIS}
        with self._connection.redis() as client:
            for due in ("looks", "firings") if firing else ("looks",):
                client.zadd(self._key("schedules", due), later, xx=True, gt=True)

    def starting_with(self, prefix: str) -> list[str]:
        """Returns up to five ids that start with the prefix."""
        with self._connection.redis() as client:
            return list(client.zrangebylex(self._key("schedules", "ids"), f"[{prefix}", f"({prefix}~", 0, 5))

    def pages(
        self, labels: Mapping[str, str], due_by: Millis | None, after: IndexEntry | None = None
    ) -> Iterator[Found]:
        """Yields every schedule that has the labels and is due by then. The caller must filter out others."""
        candidates = (
            self._newest_first(labels, after) if due_by is None else self._soonest_first(due_by, after)
        )
        for chunk in chunks(candidates, _PAGE):
            index_entries = {id: (score, id) for score, id in chunk}
            yield replace(self.read(list(index_entries)), index_entries=index_entries)

    def plan(self, schedule_id: str) -> dict[str, Any] | None:
        with self._connection.redis() as client:
            stored = client.get(self._key("schedule", schedule_id, "plan"))
        return stored and DATA.decode(stored)

    def history(self, schedule_id: str, before: int | None, limit: int) -> list[Execution]:
        """Returns the executions with numbers below `before`, the newest first."""
        key, top = self._key("schedule", schedule_id, "history"), "+inf" if before is None else f"({before}"
        with self._connection.redis() as client:
            return [
                EXECUTION.decode(stored) for stored in client.zrevrangebyscore(key, top, "-inf", 0, limit)
            ]

    def save(self, savings: Sequence[Saving], *, once: bool = True) -> set[str]:
        """Writes each schedule and sends its messages. Returns the ids of those that changed meanwhile.

        Those are not written. Without `once`, a save that Redis receives twice may report its own change in
        this way.
        """
        outdated: set[str] = set()
        entries = (encode(saving, self._message_of, self._store_draft) for saving in savings)
        # A change's state and executions are about as large as its events.
        for chunk in chunks_by_size(entries, _PAGE, lambda entry: len(entry.get("events", "")) * 2):
            receipt = self._key("schedules", "receipt", token_hex(8)) if once else None
            outdated.update(
                self._connection.run(
                    "schedules/save",
                    savings=chunk,
                    receipt=receipt,
                    kept=limits.EXECUTIONS_KEPT,
                    request=self._request,
                )
            )
        return outdated

    def stats(self, owner: tuple[str, str] | None) -> dict[str, int]:
        """Returns the sums of one owner, such as ("account", "acme"), or those of all schedules for None."""
        with self._connection.redis() as client:
            return _sums(client.hget(self._key("schedules", "stats"), ":".join(owner or [ALL])) or "{}")

    def owners_stats(self) -> dict[tuple[str, str], dict[str, int]]:
        with self._connection.redis() as client:
            stored = client.hscan_iter(self._key("schedules", "stats"), count=1000)
            return {owner.partition(":")[::2]: _sums(sums) for owner, sums in stored if owner != ALL}

    def recount(self) -> None:
        """Adds the sums up anew, from each schedule's own counts."""
        while self._connection.run("schedules/recount"):
            pass

    def count(self, label: str, value: str) -> int:
        with self._connection.redis() as client:
            return int(client.zcard(self._key("schedules", label, value)))

    def overdue(self) -> float:
        """Returns how many seconds the earliest firing is overdue."""
        with self._connection.redis() as client:
            first = client.zrange(self._key("schedules", "firings"), 0, 0, withscores=True)
        if not first:
            return 0
        [(_, due_at)] = first
        return max(0.0, float(self._connection.now() - due_at) / 1000)

    def _newest_first(self, labels: Mapping[str, str], after: IndexEntry | None) -> Iterable[IndexEntry]:
        """Walks the index of the label that the fewest schedules have."""
        rarest = min(labels.items(), key=lambda label: self.count(*label), default=(ALL,))
        return self._connection.walk(self._key("schedules", *rarest), after)

    def _soonest_first(self, due_by: Millis, after: IndexEntry | None) -> Iterator[IndexEntry]:
        """Yields each schedule once, although a firing moves it to where the walk may meet it again."""
        seen = set()
        for time, id in self._connection.walk(self._key("schedules", "firings"), after, descending=False):
            if time >= due_by + 1:
                return
            if id not in seen:
                seen.add(id)
                yield time, id

    def _read(self, ids: Sequence[str] | None = None, identities: Sequence[str] | None = None) -> Found:
        return self._decode(*self._connection.run("schedules/read", ids=ids, identities=identities))

    def _decode(
        self, now: Millis, watched_since: Millis, next_in: int, stored: list[tuple[str, str]]
    ) -> Found:
        """The scripts give -1 for a time that they do not have."""
        schedules, unreadable = [], dict[str, Exception]()
        for id, state in stored:
            try:
                schedules.append(SCHEDULE.decode(state))
            except NewerFormat as error:
                unreadable[id] = error
            except (ValueError, LookupError, TypeError):
                unreadable[id] = ExecutorError(f"What is stored at {self._key('schedule', id)} is damaged.")
        return Found(
            now,
            schedules,
            unreadable,
            watched_since=None if watched_since < 0 else watched_since,
            next_in=None if next_in < 0 else next_in,
        )

    def _store_draft(self, plan: dict[str, Any]) -> str:
        """Stores a plan under a temporary key. With its tenants, it is too large to pass through a script."""
        key = self._key("schedules", "draft", token_hex(8))
        with self._connection.redis() as client:
            client.set(key, DATA.encode(plan), ex=_DRAFT_SECONDS)
        return key


def _sums(stored: str) -> dict[str, int]:
    return {counter: int(number) for counter, number in json.loads(stored).items()}
