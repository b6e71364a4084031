"""Schedules in the ledger."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from secrets import token_hex
from typing import Any

from pydantic_core import to_json

from executor.domain import limits
from executor.domain.errors import ExecutorError, NewerFormat
from executor.domain.events import Millis
from executor.domain.schedule.execution import Execution
from executor.domain.schedule.state import Schedule
from executor.domain.spec import Priority
from executor.ledger.codec import DATA, EVENTS, Codec, Stored
from executor.ledger.connection import Connection, Mark, chunks, chunks_by_size
from executor.telemetry.metrics import measures_of

SCHEDULE = Codec(Stored[Schedule])
EXECUTION = Codec(Stored[Execution])


DURATION = "duration_ms"


def counts_of(schedule: Schedule) -> dict[str, int]:
    """What it adds to the statistics."""
    outcomes = {f"executions:{status}": number for status, number in schedule.outcomes.items()}
    return {f"schedules:{schedule.status}": 1, **outcomes, DURATION: schedule.total_duration_ms}


@dataclass(frozen=True)
class Found:
    """Schedules as of one moment."""

    now: Millis
    schedules: list[Schedule]
    # By id, why each cannot be read.
    unreadable: dict[str, Exception]
    # Since when some beat has been running, if one is.
    watched_since: Millis | None
    # Milliseconds until more are due, if this was a look for those that are.
    next_in: int | None = None
    # By id, where each stands in the list that they are a page of.
    marks: Mapping[str, Mark] = field(default_factory=dict)


@dataclass(frozen=True)
class Saving:
    schedule: Schedule
    # When a beat is to look at its next firing, and when anyone is to look at its executions.
    fire_at: Millis | None
    look_at: Millis | None
    # A new plan, with its tenants.
    plan: dict[str, Any] | None = None


# The index of all schedules, and the owner of their statistics.
_ALL = "all"
_OWNERS = ("account", "source_module")
_PAGE = 100
_DRAFT_SECONDS = 600
_POSTPONE_MILLIS = 10_000

# The message that begins an execution's attempt, as `schedules/save` takes it.
MessageOf = Callable[[Schedule, Execution], Mapping[str, object]]


class ScheduleStore:
    def __init__(self, connection: Connection, message_of: MessageOf, request: object = None) -> None:
        self._connection, self._key, self._message_of = connection, connection.key, message_of
        self._request = request

    def for_request(self, id: str, applied: str | None) -> "ScheduleStore":
        """Saves each schedule at most once for this Celery request, and notes it at the key `applied`."""
        return ScheduleStore(self._connection, self._message_of, {"id": id, "applied": applied})

    def read(self, ids: Sequence[str]) -> Found:
        return self._found("schedules/read", ids=ids)

    def identified(self, identities: Sequence[str]) -> Found:
        parts = [self._found("schedules/read", identities=part) for part in chunks(identities, _PAGE)]
        schedules = [it for part in parts for it in part.schedules]
        unreadable = {id: error for part in parts for id, error in part.unreadable.items()}
        return Found(parts[-1].now, schedules, unreadable, parts[-1].watched_since)

    def take(self, *, firing: bool) -> Found:
        """Some that need a look. With `firing`, the caller is a beat, and gets those that are due first."""
        return self._found("schedules/take", firing=firing)

    def postpone(self, schedule_id: str, *, firing: bool) -> None:
        """Leave it out of `take` for a while."""
        later = {schedule_id: self._connection.now() + _POSTPONE_MILLIS}
        with self._connection.redis() as client:
            for due in ("looks", "firings") if firing else ("looks",):
                client.zadd(self._key("schedules", due), later, xx=True, gt=True)

    def starting_with(self, prefix: str) -> list[str]:
        """Some of the ids that do."""
        with self._connection.redis() as client:
            return list(client.zrangebylex(self._key("schedules", "ids"), f"[{prefix}", f"({prefix}~", 0, 5))

    def pages(
        self, labels: Mapping[str, str], due_by: Millis | None, after: Mark | None = None
    ) -> Iterator[Found]:
        """All that have the labels and are due by then, and maybe others."""
        for chunk in chunks(
            self._newest(labels, after) if due_by is None else self._soonest(due_by, after), _PAGE
        ):
            marks = {mark[1]: mark for mark in chunk}
            yield replace(self.read(list(marks)), marks=marks)

    def plan(self, schedule_id: str) -> dict[str, Any] | None:
        with self._connection.redis() as client:
            stored = client.get(self._key("schedule", schedule_id, "plan"))
        return stored and DATA.decode(stored)

    def history(self, schedule_id: str, before: int | None, limit: int) -> list[Execution]:
        """The newest first."""
        key, top = self._key("schedule", schedule_id, "history"), "+inf" if before is None else f"({before}"
        with self._connection.redis() as client:
            return [EXECUTION.decode(it) for it in client.zrevrangebyscore(key, top, "-inf", 0, limit)]

    def save(self, savings: Sequence[Saving], *, once: bool = True) -> set[str]:
        """Write each, and send its messages. Returns the ids of those left out because they have changed.

        Without `once`, one whose save was sent twice may be among them.
        """
        outdated: set[str] = set()
        for chunk in chunks_by_size(
            map(self._encode, savings), _PAGE, lambda it: len(it.get("events", "")) * 2
        ):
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
        """The sums over the schedules with this account or source module as a label, or over all."""
        with self._connection.redis() as client:
            return _sums(client.hget(self._key("schedules", "stats"), ":".join(owner or [_ALL])) or "{}")

    def owners_stats(self) -> dict[tuple[str, str], dict[str, int]]:
        with self._connection.redis() as client:
            stored = client.hscan_iter(self._key("schedules", "stats"), count=1000)
            return {owner.partition(":")[::2]: _sums(sums) for owner, sums in stored if owner != _ALL}

    def recount(self) -> None:
        """Add the sums up anew, from each schedule's own counts."""
        while self._connection.run("schedules/recount"):
            pass

    def count(self, label: str, value: str) -> int:
        with self._connection.redis() as client:
            return int(client.zcard(self._key("schedules", label, value)))

    def overdue(self) -> float:
        """Seconds since the first of the firings that are due."""
        with self._connection.redis() as client:
            first = client.zrange(self._key("schedules", "firings"), 0, 0, withscores=True)
        return max(0.0, float(self._connection.now() - first[0][1]) / 1000) if first else 0

    def _newest(self, labels: Mapping[str, str], after: Mark | None) -> Iterable[Mark]:
        """From the smallest of the labels' indexes."""
        rarest = min(labels.items(), key=lambda label: self.count(*label), default=(_ALL,))
        return self._connection.walk(self._key("schedules", *rarest), after)

    def _soonest(self, due_by: Millis, after: Mark | None) -> Iterator[Mark]:
        """Each firing moves its schedule on, where the walk may meet it again."""
        seen = set()
        for time, id in self._connection.walk(self._key("schedules", "firings"), after, descending=False):
            if time >= due_by + 1:
                return
            if id not in seen:
                seen.add(id)
                yield time, id

    def _found(self, script: str, /, **input: object) -> Found:
        now, watched_since, next_in, stored = self._connection.run(script, **input)
        schedules, unreadable = [], dict[str, Exception]()
        for id, state in stored:
            try:
                schedules.append(SCHEDULE.decode(state))
            except NewerFormat as error:
                unreadable[id] = error
            except (ValueError, LookupError, TypeError):
                unreadable[id] = ExecutorError(f"What is stored at {self._key('schedule', id)} is damaged.")
        watched_since, next_in = (None if it < 0 else it for it in (watched_since, next_in))
        return Found(now, schedules, unreadable, watched_since, next_in)

    def _encode(self, saving: Saving) -> dict[str, Any]:
        schedule = saving.schedule
        entry: dict[str, Any] = {"id": schedule.id, "version": schedule.saved_version}
        if schedule.unsaved:
            owners = [_ALL, *(f"{name}:{value}" for name, value in schedule.labels if name in _OWNERS)]
            entry |= {
                "events": EVENTS.encode(schedule.unsaved),
                "identity": schedule.spec.identity,
                "owners": to_json(owners),
            }
        if schedule.deleted:
            return entry | {"deleted": True}
        if saving.fire_at is not None:
            entry["fire_at"] = saving.fire_at + (schedule.spec.priority or Priority.NORMAL).rank / 10
        if saving.look_at is not None:
            entry["look_at"] = saving.look_at
        if saving.plan is not None:
            entry["draft"] = self._draft(saving.plan)
        return entry | self._change(schedule) if schedule.unsaved else entry

    def _change(self, schedule: Schedule) -> dict[str, Any]:
        return {
            "new_version": schedule.version,
            "state": SCHEDULE.encode(schedule),
            "indexes": to_json([_ALL, *map(":".join, schedule.labels)]),
            "counts": to_json(counts_of(schedule)),
            "executions": [(it.number, EXECUTION.encode(it)) for it in schedule.unsaved_executions],
            "open": [it.number for it in schedule.open],
            "messages": [self._message_of(schedule, it) for it in schedule.unsent],
            "has_plan": schedule.plan is not None,
            "measures": measures_of(schedule.unsaved),
        }

    def _draft(self, plan: dict[str, Any]) -> str:
        """A plan with its tenants is too large to pass through a script."""
        key = self._key("schedules", "draft", token_hex(8))
        with self._connection.redis() as client:
            client.set(key, DATA.encode(plan), ex=_DRAFT_SECONDS)
        return key


def _sums(stored: str) -> dict[str, int]:
    return {counter: int(number) for counter, number in json.loads(stored).items()}
