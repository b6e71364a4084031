"""Reads events: a plan's whole history, or the bounded feed of all plans and schedules."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from executor.application.looking.views import EventView, moment
from executor.application.looking.wait import ProvideWorker
from executor.domain.errors import NotFound
from executor.domain.events import Event, EventType
from executor.infrastructure.ledger.codec import EVENTS
from executor.infrastructure.ledger.connection import Connection
from executor.infrastructure.ledger.plans import RedisPlans

_PAGE = 50
_BLOCK_MS = 250
_TIMES = ("scheduled_for", "scheduled_until", "started_at", "attempt_at", "deadline", "next_firing")

Entry = tuple[str, dict[str, str]]


class RedisHistory:
    def __init__(self, connection: Connection, plans: RedisPlans) -> None:
        self._connection, self._plans = connection, plans
        self._feed, self._progress = connection.key("feed"), connection.key("progress")
        self._trace_id = lru_cache(maxsize=1024)(lambda plan_id: plans.get(plan_id).plan.trace_id)

    def of_plan(self, plan_id: str, until: str = "+") -> Iterator[EventView]:
        for entry in self._entries(self._stream(plan_id), "0", until):
            yield from self._views(plan_id, entry)

    def follow_plan(self, plan_id: str, provide_worker: ProvideWorker) -> Iterator[EventView]:
        """The history until the plan ends, with its heartbeats from now on."""
        seen, heard = "0", f"{self._connection.now()}-0"
        while True:
            record = self._plans.get(plan_id)
            for entry in self._entries(self._stream(plan_id), seen):
                seen = entry[0]
                yield from self._views(plan_id, entry)
            if record.plan.status.ended:
                return
            provide_worker(record)
            self._await({self._stream(plan_id): seen, self._progress: heard})
            for entry in self._entries(self._progress, heard):
                heard, fields = entry
                if fields["plan"] == plan_id:
                    yield from self._views(plan_id, entry)

    def of_schedule(self, schedule_id: str, follow: bool) -> Iterator[EventView]:
        seen = "0"
        while True:
            for entry in self._entries(self._feed, seen):
                seen, fields = entry
                if fields.get("schedule") == schedule_id:
                    yield from _schedule_views(schedule_id, entry)
            if not follow:
                return
            self._await({self._feed: seen})

    def of_all(self, follow: bool) -> Iterator[EventView]:
        seen = {self._feed: "0", self._progress: f"{self._connection.now()}-0"}
        while True:
            for stream in seen if follow else [self._feed]:
                for entry in self._entries(stream, seen[stream]):
                    seen[stream], fields = entry
                    with suppress(NotFound):  # Its retention has ended.
                        if "schedule" in fields:
                            yield from _schedule_views(fields["schedule"], entry)
                        elif "until" in fields:
                            yield from self.of_plan(fields["plan"], fields["until"])
                        else:
                            yield from self._views(fields["plan"], entry)
            if not follow:
                return
            self._await(seen)

    def _stream(self, plan_id: str) -> str:
        return self._connection.key("plan", plan_id, "events")

    def _entries(self, stream: str, after: str, until: str = "+") -> Iterator[Entry]:
        while True:
            with self._connection.redis() as client:
                page = client.xrange(stream, f"({after}", until, count=_PAGE)
            yield from page
            if len(page) < _PAGE:
                return
            after = page[-1][0]

    def _await(self, after: dict[str, str]) -> None:
        with self._connection.redis() as client:
            client.xread(after, count=1, block=_BLOCK_MS)

    def _views(self, plan_id: str, entry: Entry) -> Iterator[EventView]:
        for event in EVENTS.decode(entry[1]["events"]):
            caused_by = f"{plan_id}:1" if event.type is EventType.TASK_CREATED else None
            yield _view(
                event,
                entry,
                event.task_id or plan_id,
                caused_by,
                plan_id=plan_id,
                trace_id=self._trace_id(plan_id),
            )


def _schedule_views(schedule_id: str, entry: Entry) -> Iterator[EventView]:
    trace_id = hashlib.sha256(schedule_id.encode()).hexdigest()[:32]
    for event in EVENTS.decode(entry[1]["events"]):
        times = {
            name: moment(time).isoformat().replace("+00:00", "Z")
            for name in _TIMES
            if (time := event.data.get(name))
        }
        shown = replace(event, data={**event.data, **times})
        yield _view(
            shown,
            entry,
            schedule_id,
            None,
            plan_id=event.data.get("plan_id"),
            schedule_id=schedule_id,
            trace_id=trace_id,
        )


def _view(event: Event, entry: Entry, owner: str, first_cause: str | None, **ids: Any) -> EventView:
    """Each event follows from the one before it of its owner, and the first from `first_cause`."""
    before = (event.sequence or 1) - 1
    return EventView(
        id=f"{owner}:{event.sequence or f'at-{event.at}'}",
        type=event.type.value,
        task_id=event.task_id,
        tenant=event.tenant,
        sequence=event.sequence,
        caused_by=f"{owner}:{before}" if before else first_cause,
        occurred_at=moment(event.at),
        # A stream entry's id begins with the time at which Redis wrote it.
        recorded_at=moment(max(event.at, int(entry[0].partition("-")[0]))),
        data=event.data,
        **ids,
    )
