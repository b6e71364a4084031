"""Streams events as server-sent events. A stream uses a thread only while it reads from Redis."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from fastapi import HTTPException, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from executor.api.callers import Caller, Site
from executor.api.methods import is_head
from executor.api.paging import encode_cursor
from executor.api.pools import RequestKind
from executor.domain import limits
from executor.domain.errors import NotFound, Unreachable
from executor.events.tail import Placed, TailPosition
from executor.events.views import EventView

_BATCH = 500
_POLL_SECONDS = 0.25
_KEEP_ALIVE_SECONDS = 15


@dataclass
class Reader:
    """One caller's progress through a plan's events or the feed."""

    caller: Caller
    position: TailPosition
    read: Callable[[TailPosition], Placed]
    wanted: Callable[[EventView], bool]
    has_ended: Callable[[], bool] = lambda: False

    def events(self, most: int | None = None) -> Iterator[tuple[TailPosition, EventView]]:
        """Reads up to `most` events, and yields those that are wanted and that the caller may see."""
        finder = self.caller.finder
        for position, event in islice(self.read(self.position), most):
            self.position = position
            if self.wanted(event) and (shown := finder.sift(event)):
                yield self.position, shown


def stream(site: Site, reader: Reader) -> Response:
    # A 204 tells a browser's EventSource not to reconnect.
    if reader.has_ended() and not any(reader.read(reader.position)):
        return Response(status_code=204)
    return _Stream(site, reader)


class _Stream(StreamingResponse):
    def __init__(self, site: Site, reader: Reader) -> None:
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        super().__init__(_messages(site, reader), headers=headers, media_type="text/event-stream")
        self._site = site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Counts the stream while it is open. On the event loop, nothing can run between check and count."""
        if self._site.streams >= limits.STREAMS:
            raise HTTPException(
                429,
                f"This server already has its limit of {limits.STREAMS} streams open. Try again.",
                {"Retry-After": "5"},
            )
        if is_head(scope):
            self.body_iterator = _empty_body()
        self._site.streams += 1
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._site.streams -= 1


async def _empty_body() -> AsyncIterator[str]:
    yield ""


async def _messages(site: Site, reader: Reader) -> AsyncIterator[str]:
    # Send the starting position first, so that a reader that is cut off before any event can resume.
    yield ": open\n\n" if reader.position == TailPosition() else _id_line(reader.position) + "\n"
    last_sent_at = time.monotonic()
    pool = site.pools[RequestKind.STREAM]
    while not site.stopping() and (text := await pool.run_quick(_read_batch, reader)) is not None:
        if text or time.monotonic() - last_sent_at > _KEEP_ALIVE_SECONDS:
            yield text or ": waiting\n\n"
            last_sent_at = time.monotonic()
        await asyncio.sleep(0 if text else _POLL_SECONDS)


def _read_batch(reader: Reader) -> str | None:
    """Returns the next messages as text, which is empty if there are none yet. Returns None at the end."""
    sent = before = reader.position
    parts = []
    try:
        if not reader.caller.still_has_access():
            return None
        ended = reader.has_ended()
        for sent, event in reader.events(_BATCH):
            parts.append(f"{_id_line(sent)}data: {event.model_dump_json()}\n\n")
    except Unreachable:
        reader.position = before
        return ""
    except NotFound:  # The plan has been archived.
        return None
    if reader.position != sent:
        parts.append(_id_line(reader.position) + "\n")
    return None if ended and not parts else "".join(parts)


def _id_line(position: TailPosition) -> str:
    return f"id: {encode_cursor(position)}\n"
