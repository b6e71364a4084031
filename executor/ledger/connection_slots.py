"""Counts the connections that all the workers have open to each database server."""

from collections.abc import Iterable
from dataclasses import dataclass

from executor.ledger.connection import Connection, millis
from executor.ledger.nonces import nonce


@dataclass(frozen=True)
class Slot:
    """The right to one connection. It expires like a lease, so a dead worker's slots come free."""

    key: str
    id: str
    # How many slots were taken, with this one.
    taken: int


class ConnectionSlots:
    def __init__(self, connection: Connection, seconds: float) -> None:
        self._connection, self.seconds = connection, seconds

    def take(self, server: str, limit: int) -> Slot | None:
        """Returns None if `limit` slots are taken."""
        key, id, now = self._connection.key("connections", server), nonce(), self._connection.now()
        with self._connection.redis() as client, client.pipeline() as pipe:
            pipe.zremrangebyscore(key, "-inf", now).zadd(key, {id: now + millis(self.seconds)})
            *_, taken = pipe.pexpire(key, millis(self.seconds)).zcard(key).execute()
            if taken <= limit:
                return Slot(key, id, taken)
            client.zrem(key, id)
        return None

    def renew(self, slots: Iterable[Slot]) -> None:
        end = self._connection.now() + millis(self.seconds)
        with self._connection.redis() as client, client.pipeline(transaction=False) as pipe:
            for slot in slots:
                pipe.zadd(slot.key, {slot.id: end}, xx=True).pexpire(slot.key, millis(self.seconds))
            pipe.execute()

    def release(self, slot: Slot) -> None:
        with self._connection.redis() as client:
            client.zrem(slot.key, slot.id)
