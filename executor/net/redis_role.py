"""Asks a Redis server for its mode and role, with HELLO. An ACL can deny ROLE and INFO, but not HELLO."""

from dataclasses import dataclass
from typing import Any

import redis
from redis.utils import str_if_bytes

from executor.net.failover import NotPrimary


@dataclass(frozen=True)
class ServerRole:
    # "standalone", "cluster" or "sentinel".
    mode: str = "standalone"
    is_replica: bool = False


def role_of(client: Any) -> ServerRole:
    with client.pipeline(transaction=False) as pipe:
        return _role_in(pipe.execute_command("HELLO").execute(raise_on_error=False)[0])


def publish_on_primary(client: Any, channel: str, message: str) -> int:
    """Publishes the message, and returns the number of receivers. Raises NotPrimary on a replica.

    A replica accepts PUBLISH without an error, but the primary's subscribers never get the message. So this
    asks for the server's role in the same round trip.
    """
    with client.pipeline(transaction=False) as pipe:
        pipe.execute_command("HELLO").publish(channel, message)
        hello, receivers = pipe.execute(raise_on_error=False)
    if isinstance(receivers, Exception):
        raise receivers
    _refuse_replica(client, _role_in(hello))
    return int(receivers)


def require_primary(client: Any) -> None:
    """Raises NotPrimary on a replica. Call it before a PUBLISH, which a replica would accept."""
    _refuse_replica(client, role_of(client))


def _refuse_replica(client: Any, role: ServerRole) -> None:
    # A cluster delivers a message from any of its nodes, so a replica will do there.
    if role.is_replica and role.mode != "cluster":
        connection = client.connection_pool.get_connection()
        connection.leave_replica()
        client.connection_pool.release(connection)
        raise NotPrimary("the server is a replica, whose messages do not reach the primary's subscribers")


def _role_in(hello: Any) -> ServerRole:
    if isinstance(hello, redis.ResponseError):  # A proxy may not know the command.
        return ServerRole()
    pairs = hello.items() if isinstance(hello, dict) else zip(hello[::2], hello[1::2], strict=True)
    fields = {str_if_bytes(name): str_if_bytes(value) for name, value in pairs}
    return ServerRole(fields.get("mode", ServerRole.mode), fields.get("role") == "replica")
