"""Sends the commands of many stages to a target's Redis in one round trip."""

from collections.abc import Callable
from typing import Any

from redis import Redis

from executor.ledger.batcher import Arguments, Batcher


class SharedPipeline:
    """Every command must be safe to repeat, because the client may send a whole batch twice."""

    def __init__(self, client: Callable[[], Redis]) -> None:
        self._client = client
        self.call = Batcher(self._send).call

    def _send(self, commands: list[Arguments]) -> list[Any]:
        with self._client().pipeline(transaction=False) as pipe:
            for command in commands:
                pipe.execute_command(*command)  # type: ignore[no-untyped-call]
            return pipe.execute(raise_on_error=False)
