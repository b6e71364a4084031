"""kombu's Redis transport on Executor's own connections, so that both read a Redis URL in the same way."""

from typing import Any

import kombu
from kombu.connection import ConnectionPool, PooledConnection
from kombu.transport import redis as transport
from pydantic import SecretStr

from executor.net.redis_role import require_primary
from executor.net.redis_url import options_of
from executor.net.sentinel.url import SentinelUrl

_URL = "redis_url"


def transport_options(url: str) -> dict[str, object]:
    options: dict[str, object] = {_URL: SecretStr(url)}
    if sentinels := SentinelUrl.parse(url):
        # Flower reads these to count queued messages with a client of its own. That client asks only the
        # first sentinel. On a Unix socket it reads only database 0, as the default user.
        options |= {"master_name": sentinels.name, "sentinel_kwargs": dict(sentinels.sentinel_options)}
    return options


def url_in(options: dict[str, Any]) -> str:
    return str(options[_URL].get_secret_value())


class _Channel(transport.Channel):  # type: ignore[misc]
    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        stock = super()._connparams(asynchronous)
        own = options_of(url_in(self.connection.client.transport_options))
        if asynchronous:
            # kombu's connection class must stay, because it tells the event loop when a connection closes.
            kinds = stock["connection_class"], own["connection_class"]
            own["connection_class"] = type("Connection", kinds, {})
        return {"health_check_interval": stock.get("health_check_interval", 0), **own}

    def _put_fanout(self, exchange: str, *args: Any, **options: Any) -> None:
        """Refuses to send a control command to a replica, which would accept it while no worker hears it."""
        if exchange.endswith(".pidbox"):
            with self.conn_or_acquire() as client:
                require_primary(client)
        super()._put_fanout(exchange, *args, **options)

    def get_table(self, exchange: str) -> list[tuple[str, ...]]:
        """Skips the entries of an app with another `sep`. kombu would fail on them, and reply to nobody."""
        return [entry for entry in super().get_table(exchange) if len(entry) == 3]


class _Poller(transport.MultiChannelPoller):  # type: ignore[misc]
    def on_poll_start(self) -> None:
        """Closes connections to a replaced primary, and kombu reopens them.

        A connection that only listens would otherwise never learn of a failover.
        """
        for channel in self._channels:
            # Reading these properties would create the clients, and kombu's health check fails on a client
            # that has never subscribed.
            for client in map(vars(channel).get, ("client", "subclient")):
                if client and client.connection:
                    client.connection.leave_if_replaced()
        super().on_poll_start()


class _Transport(transport.Transport):  # type: ignore[misc]
    Channel = _Channel

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.cycle = _Poller()


class BrokerConnection(kombu.Connection):  # type: ignore[misc]
    def get_transport_cls(self) -> Any:
        return _Transport

    def info(self) -> Any:
        """Hides secrets from `celery inspect stats` and Flower. kombu hides only the main password."""
        info, hidden = super().info(), (_URL, "sentinel_kwargs")
        info["ssl"] = bool(info["ssl"])
        info["transport_options"] = {k: v for k, v in self.transport_options.items() if k not in hidden}
        return info

    def Pool(self, limit: int | None = None, **options: Any) -> Any:
        return _Pool(self, limit, **options)


class _Pooled(PooledConnection, BrokerConnection):  # type: ignore[misc]
    pass


class _Pool(ConnectionPool):  # type: ignore[misc]
    def new(self) -> Any:
        """Returns a BrokerConnection. kombu's own connection would stay on a primary that was replaced."""
        return _Pooled(self, **dict(self.connection._info(resolve=False)))
