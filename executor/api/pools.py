"""Gives each kind of request its own threads and queue, so that a pause never waits behind a submit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import NamedTuple, TypeVar

from anyio import CapacityLimiter, move_on_after, to_thread
from fastapi import Request

from executor.domain import limits
from executor.domain.errors import Overloaded

T = TypeVar("T")

BUSY = "BUSY"
_RETRY_SECONDS = 5


class RequestKind(StrEnum):
    """The kinds of request. Each value is the kind's name in a 429's message."""

    CONTROL = "actions"
    HEALTH = "health checks"
    BULK = "actions on many dead letters or schedules"
    CHECK = "plans and schedules to check"
    FETCH = "plans whose tenants come from a URL"
    METRICS = "scrapes"
    STREAM = "streams"
    OTHER = "requests"


class Capacity(NamedTuple):
    at_once: int
    # How many more requests may wait for a thread. None means no limit.
    waiting: int | None


CAPACITIES = {
    RequestKind.CONTROL: Capacity(16, None),
    RequestKind.HEALTH: Capacity(4, None),
    RequestKind.BULK: Capacity(4, 64),
    # Checking is CPU-bound. All threads share one interpreter, so each such thread slows every other.
    RequestKind.CHECK: Capacity(1, 128),
    RequestKind.FETCH: Capacity(8, 32),
    RequestKind.METRICS: Capacity(1, 16),
    RequestKind.STREAM: Capacity(8, None),
    RequestKind.OTHER: Capacity(16, 512),
}


class Pool:
    """The threads and queue of one kind of request. Only the event loop uses a pool, so it needs no lock."""

    def __init__(self, kind: RequestKind) -> None:
        self._kind, self._capacity = kind, CAPACITIES[kind]
        self._threads, self._thread_for_large = CapacityLimiter(self._capacity.at_once), CapacityLimiter(1)
        self._spare_threads = CapacityLimiter(self._capacity.at_once)
        self.requests = 0

    @contextmanager
    def accept(self) -> Iterator[None]:
        """Counts a request while the block runs, or refuses it if the queue is full.

        A request counts from before its body is read, which also limits the memory that bodies take.
        """
        at_once, waiting = self._capacity
        if waiting is not None and self.requests >= at_once + waiting:
            raise _busy(f"This server has {self.requests} {self._kind} running or waiting")
        self.requests += 1
        try:
            yield
        finally:
            self.requests -= 1

    async def run(self, call: Callable[[], T], *, large: bool) -> T:
        """Runs `call` in one of the pool's threads, or refuses it if none becomes free in time.

        Requests with a `large` body share one separate thread, so that they cannot delay small ones.
        """
        # Only the wait for a thread can be cancelled. A call that has begun goes on to its end.
        with move_on_after(limits.QUEUED_SECONDS):
            return await to_thread.run_sync(call, limiter=self._thread_for_large if large else self._threads)
        raise _busy(f"This request has waited {limits.QUEUED_SECONDS} s behind other {self._kind}")

    async def run_quick(self, call: Callable[..., T], *arguments: object) -> T:
        """Runs a short call without waiting behind the pool's requests, such as looking up a token."""
        return await to_thread.run_sync(call, *arguments, limiter=self._spare_threads)


class WrongPool(Exception):
    """Moves a request to another pool. The request must have changed nothing, because it starts again."""

    def __init__(self, kind: RequestKind) -> None:
        self.kind = kind


def require_pool(request: Request, kind: RequestKind) -> None:
    """Moves the request to the pool of `kind`. Use this when only the body shows which kind it is."""
    if request.state.pool_kind is not kind:
        raise WrongPool(kind)


def pool_of(request: Request) -> Pool:
    """Returns the request's pool. A request that matched no route uses OTHER."""
    pool: Pool = request.app.state.site.pools[getattr(request.state, "pool_kind", RequestKind.OTHER)]
    return pool


def _busy(why: str) -> Overloaded:
    return Overloaded(f"{why}, so nothing was done. Try again.", BUSY, _RETRY_SECONDS)
