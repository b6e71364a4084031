"""kombu's Redis transport on Executor's own connections, so that both read a Redis URL in the same way."""

from collections.abc import Callable, Sequence
from queue import Empty
from typing import Any

import kombu
from kombu.connection import ConnectionPool, PooledConnection
from kombu.transport import redis as transport
from kombu.utils import json
from pydantic import SecretStr
from pydantic_core import from_json

from executor.net.redis_role import require_primary
from executor.net.redis_url import options_of
from executor.net.sentinel.url import SentinelUrl

_URL = "redis_url"
# The most messages that one round trip takes. The rest are left for other workers meanwhile.
_BATCH = 64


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
    # If this is set, it gives the channels and queues to consume in place of a queue.
    consumed_as: Callable[[str], Sequence[tuple[Any, str]]] | None = None
    # The queue that gave the last message, and whether more are being popped from it.
    _busy_queue: str | None = None
    _pops_more = False

    def __init__(self, *args: Any, **options: Any) -> None:
        # For each consumer tag, the channels and tags that stand for it.
        self._stand_ins: dict[str, list[tuple[Any, str]]] = {}
        super().__init__(*args, **options)

    def basic_consume(
        self, queue: str, no_ack: bool, callback: Any, consumer_tag: str, **options: Any
    ) -> None:
        if not self.consumed_as:
            super().basic_consume(queue, no_ack, callback, consumer_tag, **options)
            return
        stand_ins = self._stand_ins[consumer_tag] = []
        for channel, name in self.consumed_as(queue):
            stand_ins.append((channel, tag := f"{consumer_tag}:{name}"))
            transport.Channel.basic_consume(channel, name, no_ack, callback, tag, **options)

    def basic_cancel(self, consumer_tag: str) -> None:
        for channel, tag in self._stand_ins.pop(consumer_tag, [(self, consumer_tag)]):
            transport.Channel.basic_cancel(channel, tag)

    def _brpop_start(self, timeout: float | None = None) -> None:
        """Follows kombu's BRPOP with an RPOP, so that one round trip fills the prefetch limit."""
        super()._brpop_start(timeout)
        more = min(self.qos.can_consume_max_estimate() or 0, _BATCH) - 1
        self._pops_more = bool(self._in_poll) and more > 0 and self._busy_queue in self.active_queues
        if self._pops_more:
            self.client.connection.send_command("RPOP", self._busy_queue, more, check_health=False)

    def _brpop_read(self, **options: Any) -> bool:
        connection, pops_more, self._pops_more = self.client.connection, self._pops_more, False
        try:
            first = connection.read_response()
            more = connection.read_response() if pops_more else None
        except BaseException:
            # An answer may still come, and must not be taken for the next command's.
            connection.disconnect()
            raise
        finally:
            self._in_poll = None
            self._flush_brpop_reauth()
        messages = [(self._busy_queue, message) for message in more or ()]
        if first:
            self._busy_queue = first[0].decode().rsplit(self.sep, 1)[0]
            self._queue_cycle.rotate(self._busy_queue)
            messages.insert(0, (self._busy_queue, first[1]))
        if not messages:
            raise Empty
        for queue, message in messages:
            # kombu's decoder is slow, and is needed only for the values that its encoder has marked.
            decoded = (
                json.loads(message) if b"__type__" in message else from_json(message, cache_strings="keys")
            )
            self.connection._deliver(decoded, queue)
        return True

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
