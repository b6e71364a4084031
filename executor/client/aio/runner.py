"""Runs the blocking client's calls, waits and streams for an event loop.

A call borrows a thread. A wait or a stream borrows one for each poll, and sleeps on the loop. Polls have
threads of their own, so that no number of waits can hold up a call.
"""

import asyncio
import inspect
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, TypeVar, cast

from executor.client.actor import Actor
from executor.domain.errors import ExecutorError
from executor.domain.polling import Callback, PolledStream, Polls, Sleep

T = TypeVar("T")

_CALL_THREADS = 8
_POLL_THREADS = 4
# Many waits each poll less often, so that together they leave the processor to the application.
_POLLS_PER_SECOND = 250
# For how long a stream may read ahead in one turn of a thread.
_TURN_SECONDS = 0.005

# The waits that the method which is running has handed over.
_handed_over: ContextVar[list[object]] = ContextVar("handed_over")


class HandingOver(Actor):
    """An actor that returns each wait and stream unstarted, in place of its result, for `Runner` to drive."""

    def finish(self, polls: Polls[T]) -> T:
        _handed_over.get().append(polls)
        return cast(T, polls)

    def follow(self, stream: PolledStream[T]) -> Iterator[T]:
        return cast(Iterator[T], stream)


@dataclass(frozen=True)
class _Returned:
    value: Any


class _Driven:
    """An iterator that one thread after another advances, in the context of the task that began it."""

    def __init__(self, iterator: Iterator[Any]) -> None:
        self._iterator, self._context, self._lock = iterator, copy_context(), threading.Lock()

    def advance(self, step: Callable[[], T]) -> T:
        with self._lock:
            return self._context.run(step)

    @property
    def needs_closing(self) -> bool:
        generator = self._iterator
        return inspect.isgenerator(generator) and inspect.getgeneratorstate(generator) != inspect.GEN_CLOSED

    def close(self) -> None:
        if isinstance(self._iterator, Generator):
            self.advance(self._iterator.close)


class Runner:
    def __init__(self) -> None:
        self._calls = ThreadPoolExecutor(_CALL_THREADS, "executor-call")
        self._polls = ThreadPoolExecutor(_POLL_THREADS, "executor-poll")
        self._open: set[_Driven] = set()
        self._background: set[asyncio.Task[None]] = set()
        self._sleepers = 0
        self._closing: Future[None] | None = None

    async def call(self, method: Callable[[], T]) -> T:
        """Calls a client's method in a thread. If that hands over a wait, this runs the wait too."""
        result, is_wait = await self._in_thread(self._calls, partial(copy_context().run, _call, method))
        return await self.finish(cast(Polls[T], result)) if is_wait else result

    async def finish(self, polls: Polls[T], *, urgent: bool = False) -> T:
        """Runs a wait. An `urgent` one keeps its own pace, however many others there are."""
        pool = self._calls if urgent else self._polls
        resume = partial(polls.send, None)
        async with self._driving(polls) as driven:
            while True:
                request = await self._in_thread(pool, partial(driven.advance, partial(_step, resume)))
                if isinstance(request, _Returned):
                    return cast(T, request.value)
                resume = partial(polls.send, None)
                if isinstance(request, Sleep):
                    await (asyncio.sleep if urgent else self._sleep)(request.seconds)
                    continue
                try:
                    answer = request.call()
                    resume = partial(polls.send, await answer if inspect.isawaitable(answer) else answer)
                except Exception as error:
                    resume = partial(polls.throw, error)

    async def follow(self, method: Callable[[], Iterator[T]]) -> AsyncGenerator[T, None]:
        """Calls a client's method that returns an iterator, and yields its items."""
        stream = await self.call(method)
        async with self._driving(stream) as driven:
            while True:
                items, stop = await self._in_thread(
                    self._polls, partial(driven.advance, partial(_read_ahead, stream))
                )
                for item in items:
                    yield item
                if isinstance(stop, StopIteration):
                    return
                if isinstance(stop, Exception):
                    raise stop
                if stop:
                    await self._sleep(stop.seconds)

    def start(self, polls: Polls[None]) -> None:
        """Runs an urgent wait in a task of its own, until it ends or the runner is closed."""
        if not self._closing:
            self._background.add(task := asyncio.create_task(self.finish(polls, urgent=True)))
            task.add_done_callback(self._background.discard)

    async def close(self, close_client: Callable[[], None]) -> None:
        """Lets the calls that have been made end, ends every wait and stream, and then closes the client."""
        if not self._closing:
            for task in self._background:
                task.cancel()
            last_thread = ThreadPoolExecutor(1, "executor-close")
            self._closing = last_thread.submit(self._shut_down, list(self._open), close_client)
            last_thread.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(self._closing))

    def _shut_down(self, still_open: list[_Driven], close_client: Callable[[], None]) -> None:
        try:
            self._calls.shutdown()
            self._polls.shutdown()
            for driven in still_open:
                driven.close()
        finally:
            close_client()

    @asynccontextmanager
    async def _driving(self, iterator: Iterator[Any]) -> AsyncIterator[_Driven]:
        """Closes the iterator at the end, even after a cancellation. That stops an on-demand worker."""
        self._open.add(driven := _Driven(iterator))
        try:
            yield driven
        finally:
            self._open.discard(driven)
            if driven.needs_closing and not self._closing:
                await asyncio.shield(asyncio.wrap_future(self._polls.submit(driven.close)))

    async def _in_thread(self, pool: ThreadPoolExecutor, function: Callable[[], T]) -> T:
        """A cancellation withdraws a function that has not begun, and waits for one that has."""
        if self._closing:
            raise ExecutorError("The client is closed.")
        job = pool.submit(function)
        outcome = asyncio.wrap_future(job)
        try:
            return await asyncio.shield(outcome)
        except asyncio.CancelledError:
            if not job.cancel():
                with suppress(Exception):
                    await outcome
            raise

    async def _sleep(self, seconds: float) -> None:
        if not seconds:  # The wait has work to do, and has only let the others take their turns.
            return
        self._sleepers += 1
        try:
            await asyncio.sleep(max(seconds, self._sleepers / _POLLS_PER_SECOND))
        finally:
            self._sleepers -= 1


def _call(method: Callable[[], T]) -> tuple[T, bool]:
    """Returns the method's result, and whether that is a wait."""
    # The blocking client does this as it is built. There it would hold up the event loop.
    import_module("executor.client.preload")
    waits: list[object] = []
    _handed_over.set(waits)
    result = method()
    if any(wait is not result for wait in waits):
        raise RuntimeError(f"{method!r} must return the result of its wait as it is.")
    return result, bool(waits)


def _step(resume: Callable[[], Sleep | Callback]) -> Sleep | Callback | _Returned:
    try:
        return resume()
    except StopIteration as end:
        return _Returned(end.value)


def _read_ahead(stream: Iterator[T | Sleep]) -> tuple[list[T], Sleep | Exception | None]:
    """Returns the items that are ready, and the Sleep or the exception that follows them."""
    items: list[T] = []
    deadline = time.monotonic() + _TURN_SECONDS
    try:
        while not isinstance(item := next(stream), Sleep):
            items.append(item)
            if time.monotonic() >= deadline:
                return items, None
    except Exception as error:
        return items, error
    return items, item
