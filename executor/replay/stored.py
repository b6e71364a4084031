"""Reads what is stored of a plan, and compares it with a copy."""

import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from executor.domain.errors import NewerFormat, Refused
from executor.domain.plan import Plan, Tally, count_ended
from executor.domain.task import Task
from executor.events.history import History, StreamEntry, gone, stream_of
from executor.ledger.codec import EVENTS, PLAN, TASK
from executor.ledger.connection import Connection, chunks, millis
from executor.ledger.fields import paired
from executor.replay import expected
from executor.replay.expected import TASK_FIELDS, StoredPlan, StoredTask, differences
from executor.replay.projection import BrokenHistory, HistoryEntry, Projection
from executor.replay.repair import Repair
from executor.replay.views import DifferenceView

_CHUNK = 100


class StoredPlans:
    def __init__(self, connection: Connection, history: History) -> None:
        self._connection, self._history = connection, history

    def history(self, plan_id: str, after: str = "0", until: str = "+") -> Iterator[HistoryEntry]:
        yield from (_written(plan_id, it) for it in self._history.entries(stream_of(plan_id), after, until))
        self._history.require_kept(plan_id)

    def compare(self, projection: Projection) -> Iterator[DifferenceView]:
        """It brings the shadow up to date as it goes, so a plan that is running compares equal."""
        entry, stored = self._read_plan(projection.plan)
        self._catch_up(projection, entry)
        yield from differences(expected.plan_mismatches(projection, stored))
        for task, it in self._up_to_date(projection):
            yield from expected.task_differences(task, projection, it)

    def compare_states(self, projection: Projection) -> Iterator[DifferenceView]:
        """The shadow as it is, and only what events decide."""
        state = self._read_plan(projection.plan)[1].fields.get("state")
        yield from differences(expected.state_mismatches(PLAN, state, projection.plan))
        for tasks in chunks(projection.tasks.values(), _CHUNK):
            _, found = self._read_tasks(projection.plan.id, [(task.id, task.tenant_id) for task in tasks])
            for task, it in zip(tasks, found, strict=True):
                yield from differences(expected.state_mismatches(TASK, it.fields.get("state"), task), task)

    def compare_sample(self, plan_id: str, task_ids: list[str]) -> Iterator[DifferenceView]:
        """The Tasks against their own events, and the plan's counters against each other."""
        with self._connection.redis() as client:
            plan = expected.read_state(PLAN, client.hget(self._connection.key("plan", plan_id), "state"))
        _, found = self._read_tasks(plan_id, [(task_id, False) for task_id in task_ids])
        if isinstance(plan, str):
            yield from differences([("state", plan, None)])
            return
        entries = self._entries(plan_id, {id for it in found for id in it.fields.get("entries", "").split()})
        yield from self._compare_sums(plan)
        for task_id, stored in zip(task_ids, found, strict=True):
            projection = Projection(plan)
            for id in stored.fields.get("entries", "").split():
                projection.take(
                    [HistoryEntry(id, [it for it in entries.get(id, []) if it.task_id == task_id])]
                )
            if task := projection.tasks.get(task_id):
                yield from expected.task_differences(task, projection, stored)
            else:
                yield DifferenceView(task_id=task_id, tenant=None, field="entries", live=None, replayed=None)

    def repair(self, projection: Projection) -> None:
        """Raises Outdated if the plan has moved."""
        plan, damaged, in_flight = projection.plan, [], []
        entry, stored = self._read_plan(plan)
        self._catch_up(projection, entry)
        _require_not_ahead(plan, expected.read_state(PLAN, stored.fields.get("state")), stored.fields)
        version = plan.version
        for task, it in self._up_to_date(projection):
            if differs := bool(expected.task_differences(task, projection, it)):
                _require_not_ahead(task, expected.read_state(TASK, it.fields.get("state")), it.fields)
                damaged.append(task)
            if (differs and task.progress) or it.fields.get("place") in expected.SLOTS:
                in_flight.append(task.id)
        if plan.version == version:  # Else it may have been resumed.
            Repair(self._connection, projection, entry=projection.last_entry).repair(damaged, in_flight)
            self._connection.run("ledger/upkeep/recount")

    def due_for_check(self, seconds: float) -> tuple[str, int] | None:
        """A plan and its size, for one caller in the fleet every so often."""
        found = self._connection.run("replay/pick_plan", every=millis(seconds), chance=random.random())
        if not found:
            return None
        self._connection.run("ledger/upkeep/recount")
        return found[0], found[1]

    def mark(self, plan_id: str, *, drifted: bool) -> bool:
        """True if that is news."""
        return bool(self._connection.run("replay/mark_plan", id=plan_id, drifted=drifted))

    def drifted(self) -> list[str]:
        with self._connection.redis() as client:
            return sorted(client.smembers(self._connection.key("drifted")))

    def _compare_sums(self, plan: Plan) -> list[DifferenceView]:
        stored = self._read_plan(plan)[1]
        plan = expected.read_state(PLAN, stored.fields.get("state"))
        counts = Tally(expected.numbers(stored.counts)).counts(plan.all_waves)
        found = list(expected.sum_mismatches(plan, stored, count_ended(counts)))
        return differences(
            found + [("counters", counts.total(), plan.total)] * (counts.total() != plan.total)
        )

    def _up_to_date(self, projection: Projection) -> Iterator[tuple[Task, StoredTask]]:
        """Each Task's copy, as of the moment at which its record was read."""
        for tasks in chunks(list(projection.tasks.values()), _CHUNK):
            entry, found = self._read_tasks(projection.plan.id, [(task.id, task.tenant_id) for task in tasks])
            self._catch_up(projection, entry)
            yield from zip(tasks, found, strict=True)

    def _catch_up(self, projection: Projection, entry: str) -> None:
        if entry != projection.last_entry:
            projection.take(self.history(projection.plan.id, projection.last_entry, entry))

    def _entries(self, plan_id: str, ids: Iterable[str]) -> dict[str, list[Any]]:
        stream = self._connection.key(stream_of(plan_id))
        with self._connection.redis() as client, client.pipeline(transaction=False) as pipe:
            for id in ids:
                pipe.xrange(stream, id, id)
            found = [it[0] for it in pipe.execute(raise_on_error=False) if isinstance(it, list) and it]
        return {entry[0]: _written(plan_id, entry).events for entry in found}

    def _read_plan(self, plan: Plan) -> tuple[str, StoredPlan]:
        entry, *maps, indexes = self._inspect("plan", plan.id, name=plan.name, queues=plan.queues)
        return entry, StoredPlan(*map(paired, maps), indexes=indexes)  # type: ignore[misc]

    def _read_tasks(
        self, plan_id: str, tasks: Sequence[tuple[str, str | bool]]
    ) -> tuple[str, list[StoredTask]]:
        entry, found = self._inspect("tasks", plan_id, tasks=tasks, fields=TASK_FIELDS)
        return entry, [
            StoredTask({name: it for name, it in zip(TASK_FIELDS, values, strict=True) if it}, indexes)
            for values, indexes in found
        ]

    def _inspect(self, what: str, plan_id: str, /, **input: object) -> Any:
        if not (answer := self._connection.run(f"replay/inspect_{what}", id=plan_id, **input)):
            raise gone(plan_id)
        return answer


def _written(plan_id: str, entry: StreamEntry) -> HistoryEntry:
    try:
        return HistoryEntry(entry[0], EVENTS.decode(entry[1]["events"]))
    except NewerFormat:
        raise
    except (ValueError, LookupError, TypeError):
        raise BrokenHistory(f"The history of plan {plan_id} is damaged at {entry[0]}.") from None


def _require_not_ahead(copy: Plan | Task, live: Plan | Task | str, fields: Any) -> None:
    """Then it is the history that has lost something, and a repair would call done work undone."""
    if (
        not isinstance(live, str)
        and live.version > copy.version
        and fields.get("version") == str(live.version)
    ):
        raise Refused(
            f"{copy.id} is at event {live.version}, but its history ends at {copy.version}. "
            "Events are missing, so nothing was repaired."
        )
