"""Sends the commands of many stages to a target's Redis in one round trip."""

from collections.abc import Callable
from functools import cache
from typing import Any

from redis import Redis

from executor.ledger.batcher import Arguments, Batcher
from executor.ledger.scripts import Scripts


class SharedPipeline:
    """Every command must be safe to repeat, because the client may send a whole batch twice."""

    def __init__(self, client: Callable[[], Redis]) -> None:
        self._sender = cache(lambda: Scripts(client().connection_pool))
        self.call = Batcher(self._send).call

    def _send(self, commands: list[Arguments]) -> list[Any]:
        return list(self._sender().pipeline([tuple(command) for command in commands]))
