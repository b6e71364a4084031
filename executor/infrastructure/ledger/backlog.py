"""What waits in the ledger, over all plans, and the workers that take it."""

from executor.application.records import Admission, Order
from executor.infrastructure.celery.names import stages_queue
from executor.infrastructure.ledger.connection import Connection, millis

# How long a worker counts as running after its last word.
_WORKER_SECONDS = 5


class RedisBacklog:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._key = connection, connection.key

    def admit(self) -> Admission:
        next_in, sent = self._connection.run("admit")
        orders = [(Order(task_id, stage, ticket), tenant) for task_id, stage, ticket, tenant in sent]
        return Admission(orders, None if next_in < 0 else next_in / 1000)

    def recover(self) -> list[Order]:
        orphans = self._connection.run("recover", queue=stages_queue(self._connection.namespace))
        return [Order(*orphan) for orphan in orphans]

    def heartbeat(self) -> list[str]:
        return list(self._connection.run("heartbeat"))

    def unsettled(self) -> list[str]:
        with self._connection.redis() as client:
            return list(client.srandmember(self._key("unsettled"), 100))

    def sweep(self) -> bool:
        return bool(self._connection.run("sweep"))

    def enlist(self, worker: str, concurrency: int) -> None:
        self._connection.run("enlist", name=worker, concurrency=concurrency, ttl=millis(_WORKER_SECONDS))

    def leave(self, worker: str) -> None:
        self._connection.run("enlist", name=worker, concurrency=0, ttl=0)

    def workers(self) -> list[str]:
        with self._connection.redis() as client:
            return list(client.zrangebyscore(self._key("workers"), f"({self._connection.now()}", "+inf"))

    def dead_letters(self) -> int:
        with self._connection.redis() as client:
            return int(client.zcard(self._key("dead")))
