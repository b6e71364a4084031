"""Reads the indexes of tenants: which tenants are known, and which Tasks each has."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import NamedTuple
from unicodedata import normalize

from executor.domain.events import Millis
from executor.domain.plan import Plan
from executor.domain.states import TaskStatus
from executor.domain.task import plan_id_of
from executor.ledger.codec import PLAN, TASK, repairable
from executor.ledger.connection import Connection, chunks

_PAGE = 1000
# How many ids Redis compares in one command, which takes it about a millisecond.
_SCANNED = 2500
_UNDOING = (TaskStatus.ROLLING_BACK, TaskStatus.ROLLED_BACK, TaskStatus.ROLLBACK_FAILED)


class KeptPlan(NamedTuple):
    """A plan that is live or archived."""

    plan: Plan
    # It is None for a live plan.
    archive_file: str | None


class KeptTask(NamedTuple):
    """The fields of a Task that stay when its plan is archived."""

    id: str
    tenant: str
    # These two are None and empty if an earlier release archived the plan.
    queue_name: str | None
    counters: Sequence[str]
    # The serial number of its last change to the tenant, or else of its end. It keeps up with the clock.
    changed: int
    # When its last event happened. Only an archived Task has this.
    updated_at: Millis

    @property
    def plan_id(self) -> str:
        return plan_id_of(self.id)

    @property
    def status(self) -> TaskStatus | None:
        return TaskStatus(self.counters[0].partition(":")[0]) if self.counters else None

    def counts_as(self, counter: str) -> bool:
        return any(name.partition(":")[0] == counter for name in self.counters)


def fold(text: str) -> str:
    """Returns the form in which a search compares texts."""
    return normalize("NFC", text).lower()


class TenantIndex:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._key = connection, connection.key

    def count(self) -> int:
        """Counts the tenants that a kept plan names, or that have had a version."""
        with self._connection.redis() as client:
            return int(client.zcard(self._key("tenants")))

    def containing(self, text: str) -> Iterator[str]:
        """Yields each known tenant whose id contains the text in any case, in no order."""
        wanted, pattern, cursor, seen = fold(text), _pattern_for(text), "0", set[str]()
        while True:
            [(cursor, found)] = self._connection.pipeline(
                [("ZSCAN", self._key("tenants"), cursor, "MATCH", pattern, "COUNT", str(_SCANNED))]
            )
            # A scan may return an id twice.
            new = {tenant for tenant in found[::2] if wanted in fold(tenant)} - seen
            seen |= new
            yield from new
            if cursor == "0":
                return

    def tasks(self, tenants: Sequence[str], start: int = 0, most: int | None = None) -> Iterator[KeptTask]:
        """Yields each tenant's Tasks, those of the newest plans first. `start` is how many to pass over."""
        span = str(start), str(-1 if most is None else start + most - 1)
        listed = self._connection.pipeline([("ZREVRANGE", self._key("tenant", id), *span) for id in tenants])
        fields = "tenant", "queue", "counters", "took", "updated_at"
        for ids in chunks(chain.from_iterable(listed), _PAGE):
            rows = self._connection.pipeline([("HMGET", self._key("task", id), *fields) for id in ids])
            for id, (tenant, queue_name, counters, took, updated_at) in zip(ids, rows, strict=True):
                if tenant:
                    yield KeptTask(
                        id=id,
                        tenant=tenant,
                        queue_name=queue_name or ("" if counters else None),
                        counters=(counters or "").split(),
                        changed=int(took or 0),
                        updated_at=int(updated_at or 0),
                    )

    def effect_times(self, tasks: Iterable[KeptTask]) -> Iterator[tuple[Millis, KeptTask]]:
        """Yields when each Task last had an effect on its tenant, or else when it last moved."""
        for chunk in chunks(tasks, _PAGE):
            # A rollback takes no serial number, so its time is that of the Task's last event.
            ids = [task.id for task in chunk if not task.changed or task.status in _UNDOING]
            states = self._connection.pipeline([("HGET", self._key("task", id), "state") for id in ids])
            state_of = dict(zip(ids, states, strict=True))
            for task in chunk:
                if task.id not in state_of:
                    yield task.changed, task
                elif state := state_of[task.id]:
                    yield max(task.changed, repairable(TASK, state, task.plan_id, task.id).updated_at), task
                else:
                    yield max(task.changed, task.updated_at), task

    def plans(self, plan_ids: Iterable[str]) -> dict[str, KeptPlan]:
        """Reads plans. A draft is left out, and so is a plan whose retention has ended."""
        found = {}
        for ids in chunks(set(plan_ids)):
            rows = self._connection.pipeline(
                [("HMGET", self._key("plan", id), "phase", "state", "file") for id in ids]
            )
            for id, (phase, state, file) in zip(ids, rows, strict=True):
                if state and (phase == "live" or (phase == "archived" and file)):
                    found[id] = KeptPlan(repairable(PLAN, state, id), None if phase == "live" else file)
        return found

    def plan_names(self, newest: int) -> set[str]:
        """Returns the names of this many of the newest plans."""
        [plan_ids] = self._connection.pipeline([("ZREVRANGE", self._key("plans"), "0", str(newest - 1))])
        return {
            name
            for ids in chunks(plan_ids, _PAGE)
            for name in self._connection.pipeline([("HGET", self._key("plan", id), "name") for id in ids])
            if name
        }


def _pattern_for(text: str) -> str:
    """Returns a Redis pattern that admits at least the ids which contain the text.

    Redis compares bytes, so it can ignore only the case of ASCII letters. The pattern is therefore made of
    the longest stretch of the text that has no other letter with a case.
    """
    stretches = groupby(normalize("NFC", text), lambda char: char.isascii() or char.lower() == char.upper())
    longest = max(("".join(chars) for is_plain, chars in stretches if is_plain), key=len, default="")
    parts = (
        f"[{char.lower()}{char.upper()}]" if char.lower() != char.upper() else f"\\{char}" for char in longest
    )
    return f"*{''.join(parts)}*"
