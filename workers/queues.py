"""Gives stages, undos and requests each their own share of the worker, so that none can shut out another."""

from typing import Any

from celery import bootsteps

from executor.ledger.celery_names import rollback_queue, undo_queue_beside
from workers.pool import Pool
from workers.system import system

# A request may check a plan of 100,000 tenants, which takes much memory.
MOST_REQUESTS = 16


class Queues(bootsteps.StartStopStep):  # type: ignore[misc]
    """Each share is a channel with its own prefetch limit. Celery's own pools have one share for all."""

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, consumer: Any) -> None:
        namespace = system.settings.namespace
        stages = undos = requests = consumer.task_consumer.channel
        if isinstance(consumer.pool, Pool):
            undos = _channel(consumer, consumer.pool.limit)
            requests = _channel(consumer, min(consumer.pool.limit, MOST_REQUESTS))
        channels = {rollback_queue(namespace): undos, system.inbox.wakeups: requests}

        def consumed_as(queue: str) -> list[tuple[Any, str]]:
            if undo_queue := undo_queue_beside(namespace, queue):
                return [(stages, queue), (undos, undo_queue)]
            return [(channels.get(queue, stages), queue)]

        stages.consumed_as = consumed_as


def _channel(consumer: Any, prefetch: int) -> Any:
    """Returns a new channel, which closes with the consumer's connection."""
    channel = consumer.connection.channel()
    channel.basic_qos(prefetch_count=prefetch)
    return channel
