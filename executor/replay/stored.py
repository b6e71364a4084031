"""Compares what the ledger stores of a plan with a projection, and records which plans differ."""

import random
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from executor.domain.errors import NewerFormat
from executor.domain.events import Event
from executor.domain.plan import Plan, Tally, count_ended
from executor.domain.task import Task
from executor.events.history import History
from executor.events.streams import StreamEntry, stream_of
from executor.ledger.codec import EVENTS, PLAN, TASK
from executor.ledger.connection import Connection, chunks, millis
from executor.replay import expected
from executor.replay.expected import Mismatch, differences, read_state
from executor.replay.projection import BrokenHistory, HistoryEntry, Projection
from executor.replay.repair import require_not_ahead, write_repair
from executor.replay.snapshot import StoredTask, StoredTasks, read_plan, read_tasks
from executor.replay.views import DifferenceView

_CHUNK = 100


class PlanToCheck(NamedTuple):
    id: str
    # How many Tasks it has.
    total: int


class StoredPlans:
    def __init__(self, connection: Connection, history: History) -> None:
        self._connection, self._history = connection, history

    def history(self, plan_id: str, after: str = "0", until: str = "+") -> Iterator[HistoryEntry]:
        for entry in self._history.entries(stream_of(plan_id), after, until):
            yield _decode(plan_id, entry)
        self._history.require_kept(plan_id)

    def compare(self, projection: Projection) -> Iterator[DifferenceView]:
        """Yields every difference. It updates the projection as it goes, so a running plan compares equal."""
        stored_plan = read_plan(self._connection, projection.plan)
        self._catch_up(projection, stored_plan.last_entry)
        yield from differences(expected.plan_mismatches(projection, stored_plan))
        for task, stored in self._pair_tasks(projection):
            yield from expected.task_differences(task, projection, stored)

    def compare_states(self, projection: Projection) -> Iterator[DifferenceView]:
        """Compares only the states of the plan and its Tasks, and does not update the projection."""
        state = read_plan(self._connection, projection.plan).fields.get("state")
        yield from differences(expected.state_mismatches(PLAN, state, projection.plan))
        for tasks in chunks(projection.tasks.values(), _CHUNK):
            for task, stored in zip(tasks, self._read(projection, tasks).tasks, strict=True):
                yield from differences(
                    expected.state_mismatches(TASK, stored.fields.get("state"), task), task
                )

    def compare_sample(self, plan_id: str, task_ids: list[str]) -> Iterator[DifferenceView]:
        """Compares these Tasks with their own events, and the plan's counters with each other."""
        with self._connection.redis() as client:
            plan = read_state(PLAN, client.hget(self._connection.key("plan", plan_id), "state"))
        found = read_tasks(self._connection, plan_id, dict.fromkeys(task_ids)).tasks
        if isinstance(plan, str):
            yield from differences([Mismatch("state", plan, None)])
            return
        events_by_entry = self._events_of(plan_id, {entry for stored in found for entry in stored.entries})
        yield from differences(self._sum_mismatches(plan))
        for task_id, stored in zip(task_ids, found, strict=True):
            projection = Projection(plan)
            for entry in stored.entries:
                events = [event for event in events_by_entry.get(entry, []) if event.task_id == task_id]
                projection.take([HistoryEntry(entry, events)])
            if task := projection.tasks.get(task_id):
                yield from expected.task_differences(task, projection, stored)
            else:
                yield DifferenceView(task_id=task_id, tenant=None, field="entries", live=None, replayed=None)

    def repair(self, projection: Projection) -> None:
        """Finds what is damaged, and writes it anew. Raises Outdated if the plan changes meanwhile."""
        plan, damaged, in_flight = projection.plan, [], []
        stored_plan = read_plan(self._connection, plan)
        self._catch_up(projection, stored_plan.last_entry)
        require_not_ahead(plan, read_state(PLAN, stored_plan.fields.get("state")), stored_plan.fields)
        version = plan.version
        for task, stored in self._pair_tasks(projection):
            if differs := bool(expected.task_differences(task, projection, stored)):
                require_not_ahead(task, read_state(TASK, stored.fields.get("state")), stored.fields)
                damaged.append(task)
            has_slot = (differs and task.progress) or stored.fields.get("place") in expected.SLOTS
            if has_slot and not task.hook:
                in_flight.append(task.id)
        # A plan with a new version may have been resumed, so the caller must check it again first.
        if plan.version == version:
            write_repair(self._connection, projection, damaged, in_flight)
            self._recount_unfinished()

    def due_for_check(self, seconds: float) -> PlanToCheck | None:
        """Picks a plan at random, unless any process has picked one in the last `seconds`."""
        found = self._connection.run("replay/pick_plan", every=millis(seconds), chance=random.random())
        if not found:
            return None
        self._recount_unfinished()
        return PlanToCheck(*found)

    def mark(self, plan_id: str, *, drifted: bool) -> bool:
        """Records whether the plan differs from its events. Returns True if that changed the record."""
        return bool(self._connection.run("replay/mark_plan", id=plan_id, drifted=drifted))

    def drifted(self) -> list[str]:
        """Returns the ids of the plans that are known to differ from their events."""
        with self._connection.redis() as client:
            return sorted(client.smembers(self._connection.key("drifted")))

    def _recount_unfinished(self) -> None:
        """Adds up anew the sums that the quotas are checked against."""
        self._connection.run("ledger/upkeep/recount")

    def _sum_mismatches(self, plan: Plan) -> Iterator[Mismatch]:
        stored = read_plan(self._connection, plan)
        # The plan may have changed, and its counters must be judged by the state that was read with them.
        current = read_state(PLAN, stored.fields.get("state"))
        if isinstance(current, str):
            yield Mismatch("state", current, None)
            return
        counts = Tally(expected.numbers(stored.counts)).counts(current.all_waves)
        yield from expected.sum_mismatches(current, stored, count_ended(counts))
        if counts.total() != current.total:
            yield Mismatch("counters", counts.total(), current.total)

    def _pair_tasks(self, projection: Projection) -> Iterator[tuple[Task, StoredTask]]:
        """Yields each replayed Task with its stored record, both as of the same moment."""
        for tasks in chunks(list(projection.tasks.values()), _CHUNK):
            stored = self._read(projection, tasks)
            self._catch_up(projection, stored.last_entry)
            yield from zip(tasks, stored.tasks, strict=True)

    def _read(self, projection: Projection, tasks: list[Task]) -> StoredTasks:
        return read_tasks(self._connection, projection.plan.id, {task.id: task.lock_name for task in tasks})

    def _catch_up(self, projection: Projection, entry: str) -> None:
        if entry != projection.last_entry:
            projection.take(self.history(projection.plan.id, projection.last_entry, entry))

    def _events_of(self, plan_id: str, entry_ids: Iterable[str]) -> dict[str, list[Event]]:
        """Returns the events of these entries, by entry. An id that is damaged or unknown is left out."""
        stream = self._connection.key(stream_of(plan_id))
        with self._connection.redis() as client, client.pipeline(transaction=False) as pipe:
            for id in entry_ids:
                pipe.xrange(stream, id, id)
            answers = pipe.execute(raise_on_error=False)
        entries = (
            StreamEntry(*entry) for answer in answers if isinstance(answer, list) for entry in answer[:1]
        )
        return {entry.id: _decode(plan_id, entry).events for entry in entries}


def _decode(plan_id: str, entry: StreamEntry) -> HistoryEntry:
    try:
        return HistoryEntry(entry.id, EVENTS.decode(entry.fields["events"]))
    except NewerFormat:
        raise
    except (ValueError, LookupError, TypeError):
        raise BrokenHistory(f"The history of plan {plan_id} is damaged at {entry.id}.") from None
