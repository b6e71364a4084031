"""Admits and recovers the Tasks of all plans, and registers the workers that take them."""

from collections import Counter
from collections.abc import Collection

from executor.domain.hook import Hook
from executor.domain.task import Phase
from executor.ledger.admission import Admission, Admitted, QueueRecord, StageMessage
from executor.ledger.celery_names import queue_for, queue_name_of, rollback_queue, stages_queue
from executor.ledger.codec import FORMAT
from executor.ledger.connection import Connection, chunks, millis
from executor.ledger.fields import paired

# How long a worker counts as running after it last registered.
_WORKER_SECONDS = 5


class Backlog:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._key, self._namespace = connection, connection.key, connection.namespace
        self._stages, self._rollback = stages_queue(self._namespace), rollback_queue(self._namespace)
        # The workers of this release's format on any queue, each scored by when its registration expires.
        self._registered = self._key("workers", f"format-{FORMAT}")

    def admit(self) -> Admission:
        """Wakes the due Tasks, hands out slots and locks, and returns those that the queues have room for."""
        next_in, sent = self._connection.run("ledger/admission/admit")
        tasks = [
            Admitted(StageMessage(*stage_message), tenant, Phase(phase), queue, Hook(hook) if hook else None)
            for *stage_message, tenant, phase, queue, hook in sent
        ]
        return Admission(tasks, None if next_in < 0 else next_in / 1000)

    def recover(self) -> list[StageMessage]:
        """Requeues the Tasks with lost messages or expired leases. Returns the stages that lost a worker."""
        orphans = self._connection.run(
            "ledger/upkeep/recover", stages_queue=self._stages, rollback_queue=self._rollback
        )
        return [StageMessage(*orphan) for orphan in orphans]

    def heartbeat(self) -> list[str]:
        """Renews the tenant locks that are due, and returns their Tasks' ids."""
        return list(self._connection.run("ledger/upkeep/heartbeat"))

    def due_plans(self) -> list[str]:
        """Returns the dirty plans, which may be able to open a wave, pass on a stop request, or end."""
        with self._connection.redis() as client:
            return list(client.zrangebyscore(self._key("due"), "-inf", self._connection.now(), 0, 100))

    def sweep(self, plan_id: str | None = None) -> bool:
        """Deletes a chunk of what is past its retention. Returns False if there was nothing to delete."""
        return bool(self._connection.run("ledger/upkeep/sweep", id=plan_id))

    def register(self, worker: str, queues: Collection[str], concurrency: int) -> None:
        """Records that a worker takes these queues. A concurrency of 0 removes the worker."""
        ttl = millis(_WORKER_SECONDS) if concurrency else 0
        for queue in list(queues):
            if (queue_name := queue_name_of(self._namespace, queue)) is not None:
                undo = queue == self._rollback
                self._connection.run(
                    "ledger/upkeep/register",
                    name=worker,
                    undo=undo,
                    queue_name=queue_name,
                    concurrency=concurrency,
                    ttl=ttl,
                    format=FORMAT,
                )

    def workers(self, *, undo: bool = False) -> list[str]:
        """Returns the workers that take the stages queue, or with `undo` the rollback queue."""
        listed = self._key("undo:workers" if undo else "workers")
        with self._connection.redis() as client:
            return list(client.zrangebyscore(listed, f"({self._connection.now()}", "+inf"))

    def has_any_worker(self) -> bool:
        """Tells whether a worker is running on any queue of stages or rollbacks."""
        with self._connection.redis() as client:
            return bool(client.zcount(self._registered, f"({self._connection.now()}", "+inf"))

    def queues(self) -> list[QueueRecord]:
        """Returns the stages queue, the rollback queue, and any other that has a worker or a message."""
        with self._connection.redis() as client:
            queue_names = sorted(client.smembers(self._key("queues")))
        running, found = self._running(), []
        for queue_name, undo in [("", False), ("", True), *((name, False) for name in queue_names)]:
            name = queue_for(self._namespace, queue_name, undo=undo)
            sent, age, workers = self._connection.run(
                "ledger/upkeep/read_queue", queue_name=queue_name, undo=undo
            )
            found.append(QueueRecord(name, paired(workers), sent, running[name], age))
        return found

    def of_other_formats(self, workers: Collection[str]) -> list[str]:
        """Returns those of the workers whose release stores another format than this one does."""
        with self._connection.redis() as client:
            peers = client.zrange(self._registered, 0, -1)
        return sorted(set(workers).difference(peers))

    def dead_letters(self) -> int:
        with self._connection.redis() as client:
            return int(client.zcard(self._key("dead")))

    def _running(self) -> Counter[str]:
        running: Counter[str] = Counter()
        with self._connection.redis() as client:
            for task_ids in chunks(client.zrange(self._key("leased"), 0, -1), 1000):
                with client.pipeline(transaction=False) as pipe:
                    for task_id in task_ids:
                        pipe.hmget(self._key("task", task_id), "queue", "phase", "hook")
                    for queue_name, phase, hook in pipe.execute():
                        undo = phase == Phase.ROLLBACK or hook == Hook.GATES
                        queue = queue_for(self._namespace, queue_name or "", undo=undo)
                        running[queue] += 1
        return running
