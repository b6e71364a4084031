"""Chooses the Redis for the ledger, and starts it if it is Executor's own."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from importlib.util import find_spec

from executor.domain.errors import BadInput, Unreachable
from executor.local.private import PrivateRedis
from executor.net.redis_url import normalise
from executor.net.sentinel.url import SentinelUrl
from executor.settings import MEMORY_URL, Settings

# Tells a child process where its parent's in-memory ledger is.
MEMORY_VARIABLE = "_EXECUTOR_MEMORY_URL"
SERVE_MODULES = ("fastapi", "uvicorn", "prometheus_client")


class Kind(StrEnum):
    CONFIGURED = "configured"
    PRIVATE = "private"
    MEMORY = "memory"


@dataclass(frozen=True)
class Store:
    kind: Kind
    url: str
    # The Redis that steps write to by default. After a fall-back to memory, it is still the configured one.
    steps_url: str
    close: Callable[[], None] = lambda: None

    @property
    def sentinels(self) -> SentinelUrl | None:
        return SentinelUrl.parse(self.url)


def open_store(settings: Settings, *, in_memory: bool = False) -> Store:
    configured = None if settings.redis_url in (None, MEMORY_URL) else normalise(settings.redis_url or "")
    if url := os.environ.get(MEMORY_VARIABLE):
        return Store(Kind.MEMORY, url, configured or url)
    if in_memory or settings.redis_url == MEMORY_URL:
        memory = start_in_memory()
        return Store(Kind.MEMORY, memory.url, configured or memory.url, memory.close)
    if configured:
        return Store(Kind.CONFIGURED, configured, configured)
    private = PrivateRedis(settings.home)
    return Store(Kind.PRIVATE, private.url, private.url, private.close)


def start_in_memory() -> Store:
    require_extra("memory", "fakeredis", "lupa")
    from executor.local.memory import MemoryRedis

    try:
        memory = MemoryRedis()
    except OSError as error:
        raise Unreachable(f"The Redis in memory cannot make its socket in /tmp: {error.strerror}.") from None
    return Store(Kind.MEMORY, memory.url, memory.url, memory.close)


def require_extra(extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise BadInput(
            f"This needs {modules[0]}. Install Executor again with its `{extra}` extra, "
            f"as in: pip install '.[{extra}]'"
        )
