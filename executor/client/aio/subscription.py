"""A subscription's consumer for an event loop."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Self

from executor.client.aio.runner import Runner
from executor.domain.errors import ExecutorError
from executor.domain.polling import Polls
from executor.events.mailbox import Delivery, Settlement
from executor.events.subscription import Subscription
from executor.events.views import EventView


class AsyncSubscription:
    """An asynchronous iterator of events, for one task. Asking for the next acknowledges the previous one.

    As a context manager it acknowledges the last event on exit, or fails that event if the block raised.
    """

    def __init__(self, blocking: Subscription, runner: Runner) -> None:
        self._blocking, self._runner, self._is_new_loop = blocking, runner, False
        self._giving_back: asyncio.Task[None] | None = None
        loop = asyncio.get_running_loop()
        blocking._in_background = lambda polls: loop.call_soon_threadsafe(runner.start, polls)

    def __aiter__(self) -> Self:
        self._is_new_loop = True
        return self

    async def __anext__(self) -> EventView:
        await self._until_given_back()
        previous, reading = self._blocking._delivery, asyncio.create_task(self._runner.finish(self._next()))
        try:
            event = await asyncio.shield(reading)
        except asyncio.CancelledError:
            # A task of its own does this, because the caller may be cancelled again.
            self._giving_back = asyncio.create_task(self._give_back(reading, previous))
            await self._until_given_back()
            raise
        if event is None:
            raise StopAsyncIteration
        return event

    def _next(self) -> Polls[EventView | None]:
        if self._is_new_loop:
            self._is_new_loop = False
            iter(self._blocking)  # This fails an event that an earlier loop has left unacknowledged.
        return (yield from self._blocking._next())

    async def _give_back(self, reading: asyncio.Task[EventView | None], previous: Delivery | None) -> None:
        """Ends a cancelled read. An event that it took has reached nobody, and must not be acknowledged."""
        reading.cancel()
        await asyncio.gather(reading, return_exceptions=True)
        if self._blocking._delivery is not previous:
            with suppress(ExecutorError):  # The client is closed, so the event's lease will expire.
                await self._runner.call(partial(self._blocking._release, Settlement.RETURNED))

    async def _until_given_back(self) -> None:
        if self._giving_back:
            await asyncio.shield(self._giving_back)
            self._giving_back = None

    async def _call(self, method: Callable[[], None]) -> None:
        await self._until_given_back()
        await self._runner.call(method)

    async def ack(self) -> None:
        """Acknowledges the latest event as handled."""
        await self._call(self._blocking.ack)

    async def fail(self, error: BaseException | str) -> None:
        """Fails the latest event. It comes again after a back-off, or is dead-lettered."""
        await self._call(partial(self._blocking.fail, error))

    async def run(self, handler: Callable[[EventView], object]) -> None:
        """Calls `handler` on the event loop with each event, and awaits it if it is asynchronous.

        If the handler raises, that event fails and the others go on.
        """
        await self._until_given_back()
        await self._runner.finish(self._blocking._run(handler))

    def stop(self, *, drain: bool = False) -> None:
        """Ends the iteration after the current event, or with `drain` once no event is ready."""
        self._blocking.stop(drain=drain)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await self._call(partial(self._blocking.__exit__, kind, error, trace))
