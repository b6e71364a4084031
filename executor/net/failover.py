"""Connections that leave a server once it has stopped being the primary.

After a failover behind a DNS name or a proxy, the old primary keeps its connections. Only a new connection
reaches the new one.
"""

from collections import Counter
from typing import Any

import redis
from redis.connection import AbstractConnection

from executor.net.redis_errors import passing_code

# How often each address has turned out to be a replica. A connection that only reads gets no error from a
# replica, so it learns of a failover from this count.
_demotions = Counter[str]()


class NotPrimary(redis.ConnectionError):
    """The server is not the primary. The connection is closed, so a retry resolves the address again."""


class FailoverConnection(AbstractConnection):
    _address, _known_demotions = "", 0

    def is_replaced(self) -> bool:
        return self._known_demotions != _demotions[self._address]

    def leave_if_replaced(self) -> bool:
        replaced = self.is_connected and self.is_replaced()
        if replaced:
            self.disconnect()  # type: ignore[no-untyped-call]
        return replaced

    def leave_replica(self) -> None:
        """Disconnects. The process's other connections to this address do so at their next use."""
        _demotions[self._address] = max(_demotions[self._address], self._known_demotions + 1)
        self.disconnect()  # type: ignore[no-untyped-call]

    def connect_check_health(self, *args: Any, **options: Any) -> None:
        """Reconnects if the server was replaced. A pool calls this whenever it hands a connection out."""
        self.leave_if_replaced()
        if not self.is_connected:
            self.open(*args, **options)

    def open(self, *args: Any, **options: Any) -> None:
        self._address = self._host_error()  # type: ignore[no-untyped-call]
        self._known_demotions = _demotions[self._address]
        super().connect_check_health(*args, **options)

    def send_packed_command(self, command: Any, check_health: bool = True) -> None:
        if self.leave_if_replaced():
            raise NotPrimary(f"{self._address} is not the primary now.")
        super().send_packed_command(command, check_health)  # type: ignore[no-untyped-call]

    def read_response(self, *args: Any, **options: Any) -> Any:
        try:
            return super().read_response(*args, **options)
        except redis.ResponseError as error:
            match passing_code(error):
                case "READONLY" | "UNBLOCKED" | "MASTERDOWN":
                    self.leave_replica()
                case "NOREPLICAS":
                    # The server may have been cut off and replaced, but it may also still be the primary. So
                    # only this connection is closed.
                    self.disconnect()  # type: ignore[no-untyped-call]
                case _:
                    raise
            raise NotPrimary(str(error)) from error


class TcpConnection(FailoverConnection, redis.Connection):
    pass


class TlsConnection(FailoverConnection, redis.SSLConnection):
    pass


class UnixConnection(FailoverConnection, redis.UnixDomainSocketConnection):
    pass
