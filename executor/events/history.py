"""Reads events: a plan's whole history, or the bounded feed of all plans and schedules."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from executor.domain.errors import NotFound
from executor.domain.events import Event, EventType
from executor.domain.task import plan_id_of
from executor.domain.view import moment
from executor.engine.wait import ProvideWorker
from executor.events.views import EventView
from executor.ledger.codec import EVENTS
from executor.ledger.connection import Connection, time_of
from executor.ledger.plans import Plans
from executor.ledger.retry_window import RetryWindow

_PAGE = 50
_BLOCK_MS = 250
_TIMES = ("scheduled_for", "scheduled_until", "started_at", "attempt_at", "deadline", "next_firing")
_FEED, _PROGRESS = "feed", "progress"

StreamEntry = tuple[str, dict[str, str]]


class History:
    """Streams are named without the namespace."""

    def __init__(self, connection: Connection, plans: Plans, retry_seconds: float = 0) -> None:
        """`patience` is for how many seconds Redis may be out of a follower's reach."""
        self._connection, self._plans, self._retry_seconds = connection, plans, retry_seconds
        self._trace_id = lru_cache(maxsize=1024)(lambda plan_id: plans.get(plan_id).plan.trace_id)

    def of_plan(self, plan_id: str, until: str = "+") -> Iterator[EventView]:
        for entry in self.entries(stream_of(plan_id), until=until):
            yield from self.plan_views(plan_id, entry)
        self.require_kept(plan_id)

    def of_task(self, task_id: str, last: int) -> list[EventView]:
        """Those of its `last` changes."""
        plan_id, key = plan_id_of(task_id), self._connection.key
        with self._connection.redis() as client, client.pipeline(transaction=False) as pipe:
            for id in dict.fromkeys((client.hget(key("task", task_id), "entries") or "").split()[-last:]):
                pipe.xrange(key(stream_of(plan_id)), id, id)
            entries = [entry for found in pipe.execute() for entry in found]
        return [it for entry in entries for it in self.plan_views(plan_id, entry) if it.task_id == task_id]

    def require_kept(self, plan_id: str) -> None:
        """A history that is deleted while it is read would seem to end there."""
        with self._connection.redis() as client:
            phase = client.hget(self._connection.key("plan", plan_id), "phase")
            if phase != "live" and (phase or not client.exists(self._connection.key(stream_of(plan_id)))):
                raise gone(plan_id)

    def follow_plan(self, plan_id: str, provide_worker: ProvideWorker) -> Iterator[EventView]:
        """The history until the plan ends, with its heartbeats from now on."""
        seen, heard = "0", f"{self._connection.now()}-0"
        retry_seconds = RetryWindow(self._retry_seconds)
        while True:
            with retry_seconds.round():
                record = self._plans.get(plan_id)
                for entry in self.entries(stream_of(plan_id), seen):
                    yield from self.plan_views(plan_id, entry)
                    seen = entry[0]
                if record.plan.status.ended:
                    return
                provide_worker(record)
                self._await({stream_of(plan_id): seen, _PROGRESS: heard})
                for entry in self.entries(_PROGRESS, heard):
                    heard, fields = entry
                    if fields["plan"] == plan_id:
                        yield from self.plan_views(plan_id, entry)

    def of_schedule(self, schedule_id: str, follow: bool) -> Iterator[EventView]:
        seen = "0"
        retry_seconds = RetryWindow(self._retry_seconds if follow else 0)
        while True:
            with retry_seconds.round():
                for entry in self.entries(_FEED, seen):
                    seen, fields = entry
                    if fields.get("schedule") == schedule_id:
                        yield from self.views(entry)
                if not follow:
                    return
                self._await({_FEED: seen})

    def of_all(self, follow: bool) -> Iterator[EventView]:
        seen = {_FEED: "0", _PROGRESS: f"{self._connection.now()}-0"}
        retry_seconds = RetryWindow(self._retry_seconds if follow else 0)
        while True:
            with retry_seconds.round():
                for stream in seen if follow else [_FEED]:
                    for entry in self.entries(stream, seen[stream]):
                        fields = entry[1]
                        with suppress(NotFound):  # Its retention has ended.
                            draft = "until" in fields
                            yield from (
                                self.of_plan(fields["plan"], fields["until"]) if draft else self.views(entry)
                            )
                        seen[stream] = entry[0]
                if not follow:
                    return
                self._await(seen)

    def views(self, entry: StreamEntry) -> list[EventView]:
        """Of an entry that says whose events it holds."""
        fields = entry[1]
        if "schedule" in fields:
            return list(_schedule_views(fields["schedule"], entry))
        if "notice" in fields:
            return [
                notice_view(fields["notice"], it, fields["trace"]) for it in EVENTS.decode(fields["events"])
            ]
        try:
            return list(self.plan_views(fields["plan"], entry))
        except NotFound:  # Heartbeats of a plan that is gone.
            return []

    def entries(self, stream: str, after: str = "0", until: str = "+") -> Iterator[StreamEntry]:
        while True:
            yield from (page := self.page(stream, after, _PAGE, until))
            if len(page) < _PAGE:
                return
            after = page[-1][0]

    def page(self, stream: str, after: str, count: int, until: str = "+") -> list[StreamEntry]:
        with self._connection.redis() as client:
            return list(client.xrange(self._connection.key(stream), f"({after}", until, count=count))

    def _await(self, after: dict[str, str]) -> None:
        with self._connection.redis() as client:
            streams = {self._connection.key(stream): seen for stream, seen in after.items()}
            client.xread(streams, count=1, block=_BLOCK_MS)

    def plan_views(self, plan_id: str, entry: StreamEntry) -> Iterator[EventView]:
        trace_id = entry[1].get("trace") or self._trace_id(plan_id)
        # The feed's copy may have been written a millisecond later.
        recorded = time_of(entry[1].get("entry", entry[0]))
        for event in EVENTS.decode(entry[1]["events"]):
            caused_by = f"{plan_id}:1" if event.type is EventType.TASK_CREATED else None
            owner = event.task_id or plan_id
            yield _view(event, recorded, owner, caused_by, plan_id=plan_id, trace_id=trace_id)


def stream_of(plan_id: str) -> str:
    return f"plan:{plan_id}:events"


def gone(plan_id: str) -> NotFound:
    return NotFound(f"Plan {plan_id} has just been archived, or its retention has ended.")


def notice_view(id: str, event: Event, trace_id: str | None = None) -> EventView:
    shown, plan_id = _with_times(event, ("since", "until")), event.data.get("plan_id")
    return _view(shown, event.at, id, None, plan_id=plan_id, trace_id=trace_id or _trace_id_of(id))


def _schedule_views(schedule_id: str, entry: StreamEntry) -> Iterator[EventView]:
    for event in EVENTS.decode(entry[1]["events"]):
        yield _view(
            _with_times(event, _TIMES),
            time_of(entry[0]),
            schedule_id,
            None,
            plan_id=event.data.get("plan_id"),
            schedule_id=schedule_id,
            trace_id=_trace_id_of(schedule_id),
        )


def _trace_id_of(owner: str) -> str:
    return hashlib.sha256(owner.encode()).hexdigest()[:32]


def _with_times(event: Event, names: tuple[str, ...]) -> Event:
    times = {
        name: moment(time).isoformat().replace("+00:00", "Z")
        for name in names
        if (time := event.data.get(name))
    }
    return replace(event, data={**event.data, **times})


def _view(event: Event, recorded: int, owner: str, first_cause: str | None, **ids: Any) -> EventView:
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
        recorded_at=moment(max(event.at, recorded)),
        data=event.data,
        **ids,
    )
