"""What waits in the ledger, over all plans, and the workers that take it."""

from collections.abc import Collection

from executor.application.records import Admission, Admitted, Order
from executor.domain.task import Phase
from executor.infrastructure.celery.names import rollback_queue, stages_queue
from executor.infrastructure.ledger.connection import Connection, millis

# How long a worker counts as running after its last word.
_WORKER_SECONDS = 5


class RedisBacklog:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._key = connection, connection.key
        self._stages, self._rollback = (
            stages_queue(connection.namespace),
            rollback_queue(connection.namespace),
        )

    def admit(self) -> Admission:
        next_in, sent = self._connection.run("admit")
        tasks = [Admitted(Order(*order), tenant, Phase(phase)) for *order, tenant, phase in sent]
        return Admission(tasks, None if next_in < 0 else next_in / 1000)

    def recover(self) -> list[Order]:
        orphans = self._connection.run("recover", stages_queue=self._stages, rollback_queue=self._rollback)
        return [Order(*orphan) for orphan in orphans]

    def heartbeat(self) -> list[str]:
        return list(self._connection.run("heartbeat"))

    def due_plans(self) -> list[str]:
        with self._connection.redis() as client:
            return list(client.zrangebyscore(self._key("due"), "-inf", self._connection.now(), 0, 100))

    def sweep(self) -> bool:
        return bool(self._connection.run("sweep"))

    def enlist(self, worker: str, queues: Collection[str], concurrency: int) -> None:
        """With a concurrency of 0, the worker leaves."""
        ttl = millis(_WORKER_SECONDS) if concurrency else 0
        for queue in {self._stages, self._rollback}.intersection(queues):
            undo = queue == self._rollback
            self._connection.run("enlist", name=worker, undo=undo, concurrency=concurrency, ttl=ttl)

    def workers(self, *, undo: bool = False) -> list[str]:
        """Those that run stages; with `undo`, those that run rollbacks."""
        listed = self._key("undo:workers" if undo else "workers")
        with self._connection.redis() as client:
            return list(client.zrangebyscore(listed, f"({self._connection.now()}", "+inf"))

    def dead_letters(self) -> int:
        with self._connection.redis() as client:
            return int(client.zcard(self._key("dead")))
