"""Each kind of request has threads and a queue of its own, so that none waits behind another kind."""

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
    """Each value is how a refusal names the kind."""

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
    # None if a queue of any length is accepted.
    waiting: int | None


# docs/integrating.md#under-load gives the same figures.
CAPACITIES = {
    RequestKind.CONTROL: Capacity(16, None),
    RequestKind.HEALTH: Capacity(4, None),
    RequestKind.BULK: Capacity(4, 64),
    # These compute, and each thread that does slows all others: they share one interpreter.
    RequestKind.CHECK: Capacity(1, 128),
    RequestKind.FETCH: Capacity(8, 32),
    RequestKind.METRICS: Capacity(1, 16),
    RequestKind.STREAM: Capacity(8, None),
    RequestKind.OTHER: Capacity(16, 512),
}


class Pool:
    """Only the event loop uses it, so its count needs no lock."""

    def __init__(self, kind: RequestKind) -> None:
        self._kind, self._capacity = kind, CAPACITIES[kind]
        self._threads, self._thread_for_large = CapacityLimiter(self._capacity.at_once), CapacityLimiter(1)
        self._spare_threads = CapacityLimiter(self._capacity.at_once)
        self.requests = 0

    @contextmanager
    def accept(self) -> Iterator[None]:
        """A request counts from before its body is read, which also bounds the memory that bodies take."""
        at_once, waiting = self._capacity
        if waiting is not None and self.requests >= at_once + waiting:
            raise _busy(f"This server has {self.requests} {self._kind} under way or waiting")
        self.requests += 1
        try:
            yield
        finally:
            self.requests -= 1

    async def run(self, call: Callable[[], T], *, large: bool) -> T:
        # Only the wait for a thread can be cancelled. A call that has begun goes on to its end.
        with move_on_after(limits.QUEUED_SECONDS):
            return await to_thread.run_sync(call, limiter=self._thread_for_large if large else self._threads)
        raise _busy(f"This request has waited {limits.QUEUED_SECONDS} s behind other {self._kind}")

    async def run_quick(self, call: Callable[..., T], *arguments: object) -> T:
        """For what must not wait behind the pool's requests, such as finding a token or writing a refusal."""
        return await to_thread.run_sync(call, *arguments, limiter=self._spare_threads)


class WrongPool(Exception):
    """The request belongs in another pool. It has done nothing yet, and begins again there."""

    def __init__(self, kind: RequestKind) -> None:
        self.kind = kind


def require_pool(request: Request, kind: RequestKind) -> None:
    """For a request whose kind shows only in its body."""
    if request.state.pool_kind is not kind:
        raise WrongPool(kind)


def pool_of(request: Request) -> Pool:
    """A request that no route has taken is among the others."""
    pool: Pool = request.app.state.site.pools[getattr(request.state, "pool_kind", RequestKind.OTHER)]
    return pool


def _busy(why: str) -> Overloaded:
    return Overloaded(f"{why}, so nothing was done. Try again.", BUSY, _RETRY_SECONDS)
