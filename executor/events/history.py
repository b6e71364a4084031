"""Reads events: a plan's whole history, or the bounded feed of all plans and schedules."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import dropwhile, islice

from executor.domain.errors import NotFound
from executor.domain.polling import PolledStream, Sleep
from executor.domain.task import plan_id_of
from executor.engine.wait import ProvideWorker
from executor.events import describe
from executor.events.streams import FEED, PROGRESS, StreamEntry, gone, stream_of
from executor.events.views import EventView
from executor.ledger.codec import EVENTS
from executor.ledger.connection import Connection
from executor.ledger.plans import Plans
from executor.ledger.retry_window import RetryWindow

_PAGE = 50
_BLOCK_MS = 250


class History:
    """Reads the streams of events. A `stream` argument is a name without the namespace."""

    def __init__(self, connection: Connection, plans: Plans, retry_seconds: float = 0) -> None:
        """`retry_seconds` is how long a reader that follows a stream waits for an unreachable Redis."""
        self._connection, self._plans, self._retry_seconds = connection, plans, retry_seconds
        self._trace_id = lru_cache(maxsize=1024)(lambda plan_id: plans.get(plan_id).plan.trace_id)

    def of_plan(self, plan_id: str, until: str = "+") -> Iterator[EventView]:
        for entry in self.entries(stream_of(plan_id), until=until):
            yield from self.plan_views(plan_id, entry)
        self.require_kept(plan_id)

    def of_task(self, task_id: str, last: int) -> list[EventView]:
        """Returns the events of the Task's `last` changes."""
        plan_id, key = plan_id_of(task_id), self._connection.key
        with self._connection.redis() as client, client.pipeline(transaction=False) as pipe:
            for id in dict.fromkeys((client.hget(key("task", task_id), "entries") or "").split()[-last:]):
                pipe.xrange(key(stream_of(plan_id)), id, id)
            entries = [StreamEntry(*entry) for found in pipe.execute() for entry in found]
        return [
            event
            for entry in entries
            for event in self.plan_views(plan_id, entry)
            if event.task_id == task_id
        ]

    def before(self, event: EventView, entries: int) -> Iterator[EventView]:
        """Yields what precedes a plan's event in its history, newest first, from at most so many entries."""
        plan_id, newest = event.plan_id or "", round(event.recorded_at.timestamp() * 1000)
        with self._connection.redis() as client:
            found = client.xrevrange(self._connection.key(stream_of(plan_id)), newest, count=entries)
        views = (
            view
            for entry in found
            for view in reversed(list(describe.plan_views(plan_id, StreamEntry(*entry), event.trace_id)))
        )
        return islice(dropwhile(lambda view: view.id != event.id, views), 1, None)

    def require_kept(self, plan_id: str) -> None:
        """Raises NotFound if the plan is gone. A history deleted during a read would seem complete."""
        with self._connection.redis() as client:
            phase = client.hget(self._connection.key("plan", plan_id), "phase")
            if phase != "live" and (phase or not client.exists(self._connection.key(stream_of(plan_id)))):
                raise gone(plan_id)

    def follow_plan(self, plan_id: str, provide_worker: ProvideWorker) -> PolledStream[EventView]:
        """Yields the plan's history until the plan ends, and its heartbeats from now on."""
        seen, last_heartbeat = "0", f"{self._connection.now()}-0"
        retry_window = RetryWindow(self._retry_seconds)
        while True:
            yield from retry_window.back_off()
            with retry_window.round():
                record = self._plans.get(plan_id)
                for entry in self.entries(stream_of(plan_id), seen):
                    yield from self.plan_views(plan_id, entry)
                    seen = entry.id
                if record.plan.status.ended:
                    return
                provide_worker(record)
                yield self._until_entries({stream_of(plan_id): seen, PROGRESS: last_heartbeat})
                for entry in self.entries(PROGRESS, last_heartbeat):
                    last_heartbeat, fields = entry
                    if fields["plan"] == plan_id:
                        yield from self.plan_views(plan_id, entry)

    def of_schedule(self, schedule_id: str, follow: bool) -> PolledStream[EventView]:
        """Yields those of the schedule's events that the feed still has."""
        seen = "0"
        retry_window = RetryWindow(self._retry_seconds if follow else 0)
        while True:
            yield from retry_window.back_off()
            with retry_window.round():
                for entry in self.entries(FEED, seen):
                    seen, fields = entry
                    if fields.get("schedule") == schedule_id:
                        yield from self.views(entry)
                if not follow:
                    return
                yield self._until_entries({FEED: seen})

    def of_all(self, follow: bool) -> PolledStream[EventView]:
        """Yields the feed. With `follow` it never ends, and also yields the heartbeats from now on."""
        seen = {FEED: "0", PROGRESS: f"{self._connection.now()}-0"}
        retry_window = RetryWindow(self._retry_seconds if follow else 0)
        while True:
            yield from retry_window.back_off()
            with retry_window.round():
                for stream in seen if follow else [FEED]:
                    for entry in self.entries(stream, seen[stream]):
                        with suppress(NotFound):  # The plan's retention has ended.
                            if entry.is_pointer:
                                yield from self.of_plan(entry.fields["plan"], entry.fields["until"])
                            else:
                                yield from self.views(entry)
                        seen[stream] = entry.id
                if not follow:
                    return
                yield self._until_entries(seen)

    def views(self, entry: StreamEntry) -> list[EventView]:
        """Returns the events of an entry that names its owner: one of the feed or the progress stream."""
        fields = entry.fields
        if "schedule" in fields:
            return list(describe.schedule_views(fields["schedule"], entry))
        if "notice" in fields:
            events = EVENTS.decode(fields["events"])
            return [describe.notice_view(fields["notice"], event, fields["trace"]) for event in events]
        try:
            return list(self.plan_views(fields["plan"], entry))
        except NotFound:  # These are heartbeats of a plan that is gone.
            return []

    def plan_views(self, plan_id: str, entry: StreamEntry) -> Iterator[EventView]:
        return describe.plan_views(plan_id, entry, entry.fields.get("trace") or self._trace_id(plan_id))

    def entries(self, stream: str, after: str = "0", until: str = "+") -> Iterator[StreamEntry]:
        while True:
            yield from (page := self.page(stream, after, _PAGE, until))
            if len(page) < _PAGE:
                return
            after = page[-1].id

    def page(self, stream: str, after: str, count: int, until: str = "+") -> list[StreamEntry]:
        with self._connection.redis() as client:
            entries = client.xrange(self._connection.key(stream), f"({after}", until, count=count)
        return [StreamEntry(*entry) for entry in entries]

    def _until_entries(self, after: dict[str, str]) -> Sleep:
        return Sleep(_BLOCK_MS / 1000, partial(self._wait_for_entries, after))

    def _wait_for_entries(self, after: dict[str, str]) -> None:
        with self._connection.redis() as client:
            streams = {self._connection.key(stream): seen for stream, seen in after.items()}
            client.xread(streams, count=1, block=_BLOCK_MS)
