"""Connections that stay on the primary.

redis-py's own Sentinel connections ask one sentinel, and only when they connect. They keep writing to a
replaced primary for as long as it accepts writes. After `SENTINEL FAILOVER`, that is ten seconds or more.
"""

from contextlib import suppress
from typing import Any

import redis
from redis.exceptions import NoPermissionError

from executor.net.failover import TcpConnection
from executor.net.sentinel.url import SentinelUrl, shown
from executor.net.sentinel.watch import watch_of


class PrimaryConnection(TcpConnection):
    """Sends nothing to a server that the sentinels have replaced."""

    def __init__(self, *, sentinels: SentinelUrl, **options: Any) -> None:
        super().__init__(**options)  # type: ignore[no-untyped-call]
        self._sentinels = sentinels

    def is_replaced(self) -> bool:
        return watch_of(self._sentinels).primary().address != (self.host, self.port)

    def open(self, *args: Any, **options: Any) -> None:
        watch = watch_of(self._sentinels)
        self.host, self.port = watch.primary().address
        try:
            super().open(*args, **options)
        except redis.RedisError:
            watch.doubt()
            raise

    def on_connect_check_health(self, check_health: bool = True) -> None:
        super().on_connect_check_health(check_health)
        with suppress(NoPermissionError):
            self.send_command("ROLE", check_health=False)  # type: ignore[no-untyped-call]
            if self.read_response()[0] not in ("master", b"master"):
                raise redis.ConnectionError(f"{shown((self.host, self.port))} is not the primary now.")


class TlsPrimaryConnection(PrimaryConnection, redis.SSLConnection):
    pass
