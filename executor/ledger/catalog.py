"""Stores the workers' capabilities: the step types, services and connections that a submitter may lack."""

from collections.abc import Mapping
from typing import Any

from executor.ledger.codec import DATA
from executor.ledger.connection import Connection

# By kind, and then by name.
Capabilities = Mapping[str, Mapping[str, dict[str, Any]]]


class Catalog:
    """The catalog outlasts the workers, so that a plan can be submitted while they are down."""

    def __init__(self, connection: Connection, seconds: float) -> None:
        self._connection, self._key, self._seconds = connection, connection.key("catalog"), seconds

    def register_capabilities(self, capabilities: Capabilities, *, replace: bool) -> None:
        """Stores capabilities. Only a starting worker passes `replace`, so the newest worker's are kept."""
        entries = {
            f"{kind}:{name}": DATA.encode(capability)
            for kind in capabilities
            for name, capability in capabilities[kind].items()
        }
        if not entries:
            return
        with self._connection.redis() as client, client.pipeline() as pipe:
            for field, text in entries.items():
                (pipe.hset if replace else pipe.hsetnx)(self._key, field, text)
            pipe.expire(self._key, round(self._seconds)).execute()

    def read(self) -> Capabilities:
        capabilities: dict[str, dict[str, dict[str, Any]]] = {}
        with self._connection.redis() as client:
            for field, capability in client.hgetall(self._key).items():
                kind, _, name = field.partition(":")
                capabilities.setdefault(kind, {})[name] = DATA.decode(capability)
        return capabilities
