"""The Python client for asyncio. It runs the methods of `Client`, and has none of its own."""

from collections.abc import Awaitable
from typing import Self

from executor.client import Client
from executor.client.actor import Actor
from executor.client.aio.methods import AsyncMethods
from executor.client.aio.runner import HandingOver, Runner


class _Blocking(Client):
    # The runner preloads in a thread.
    _preloads = False

    def _act_as(self, actor: Actor) -> None:
        super()._act_as(HandingOver(actor.lazy, actor.entry_point))


class AsyncClient(AsyncMethods):
    """`Client` for asyncio, with the same methods and arguments. The tasks of one loop may share a client.

    Await each method. Those that yield, such as `events`, are read with `async for`. A wait or a stream holds
    no thread while it waits. `watch` runs on the event loop, and may be asynchronous.

    Cancelling a wait leaves its plan as it is, and stops an on-demand worker that nothing else waits for.
    A call that has begun, such as a `submit`, is completed first.
    """

    def __init__(self, redis_url: str | None = None) -> None:
        self._client = _Blocking(redis_url)
        super().__init__(self._client, Runner())

    @property
    def redis_url(self) -> Awaitable[str]:
        """The URL of the Redis that has the plans. Await it, because this may start the private Redis."""
        return self._runner.call(lambda: self._client.redis_url)

    async def close(self) -> None:
        """Ends the waits and streams that are still open, and closes the connections for good.

        The private Redis stops once nothing else uses it. With `memory://`, all plans are lost.
        """
        await self._runner.close(self._client.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()
