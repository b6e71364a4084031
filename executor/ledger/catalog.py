"""Stores the workers' capabilities: the step types, services and connections that a submitter may lack."""

from collections.abc import Collection, Mapping
from typing import Any

from executor.ledger.codec import DATA, FORMAT
from executor.ledger.connection import Connection

# By kind, and then by name.
Capabilities = Mapping[str, Mapping[str, dict[str, Any]]]

_NAMES_SECONDS = 60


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

    def register_names(self, worker: str, names: Mapping[str, Collection[str]]) -> None:
        """Stores the names of one worker's secrets, databases and the like. It must be repeated in time."""
        listed = DATA.encode({kind: sorted(names[kind]) for kind in names})
        with self._connection.redis() as client:
            client.set(self._connection.key("catalog", worker), listed, ex=_NAMES_SECONDS)

    def read(self) -> Capabilities:
        """Returns the capabilities. The kind `running` has the running workers' names, by their kind."""
        capabilities: dict[str, dict[str, dict[str, Any]]] = {}
        with self._connection.redis() as client:
            for field, capability in client.hgetall(self._key).items():
                kind, _, name = field.partition(":")
                capabilities.setdefault(kind, {})[name] = DATA.decode(capability)
            running = self._connection.key("workers", f"format-{FORMAT}")
            workers = client.zrangebyscore(running, f"({self._connection.now()}", "+inf")
            lists = (
                client.mget([self._connection.key("catalog", name) for name in workers]) if workers else []
            )
        # A worker whose list is missing may have any name.
        for listed in lists if all(lists) else ():
            for kind, names in DATA.decode(listed).items():
                capabilities.setdefault("running", {}).setdefault(kind, {}).update(dict.fromkeys(names))
        return capabilities
