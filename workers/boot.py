"""The boot steps that check Redis, and run the worker's threads beside the consumer."""

import logging
import threading
import time
from functools import partial
from typing import Any

from celery import bootsteps

from executor.doctor.checks import Level, check_redis
from executor.domain.errors import BadInput, Unreachable
from executor.events.webhooks import drain
from executor.ledger.celery_names import all_queues, queue_name_of
from workers.confirming import Confirming
from workers.fetching import fetches
from workers.pump import Pump
from workers.system import system
from workers.watcher import RequestWatcher

log = logging.getLogger(__name__)
_PROBE_SECONDS = 10


class Upkeep(bootsteps.StartStopStep):  # type: ignore[misc]
    requires = ("celery.worker.components:Pool",)
    _pump: Pump | None = None

    def start(self, worker: Any) -> None:
        _report_on_redis()
        _find_clusters()
        namespace, queues = system.settings.namespace, worker.app.amqp.queues.consume_from
        ours = all_queues(namespace)
        if not any(queue in ours or queue_name_of(namespace, queue) for queue in queues):
            names = ", ".join([*ours, f"{ours[0]}.NAME for a plan's `queue`"])
            log.warning("This worker takes none of Executor's queues: %s", names)
        self._pump = Pump(system, worker.hostname, queues, partial(_capacity, worker))
        self._pump.start()

    def close(self, worker: Any) -> None:
        """Called as a shutdown begins: from now on this worker takes no more stages."""
        if self._pump:
            self._pump.stop()

    stop = terminate = close


class Renewals(bootsteps.StartStopStep):  # type: ignore[misc]
    """It goes on through a shutdown, while the last stages end."""

    requires = ("celery.worker.components:Pool",)

    def start(self, worker: Any) -> None:
        system.renewing().start()


class Confirmations(bootsteps.StartStopStep):  # type: ignore[misc]
    requires = ("celery.worker.components:Pool",)

    def start(self, worker: Any) -> None:
        Confirming(system, worker.app.amqp.queues.consume_from).start()


class Requests(bootsteps.StartStopStep):  # type: ignore[misc]
    """It goes on through a shutdown, while the last requests end."""

    requires = ("celery.worker.components:Pool",)

    def start(self, worker: Any) -> None:
        fetches.pool_size = _capacity(worker)
        inbox, queues = system.own_inbox(), worker.app.amqp.queues
        RequestWatcher(
            inbox, system.settings.lease_seconds, lambda: inbox.queue in queues.consume_from
        ).start()


class Webhooks(bootsteps.StartStopStep):  # type: ignore[misc]
    requires = ("celery.worker.components:Pool",)

    def __init__(self, worker: Any, **options: Any) -> None:
        self._senders = system.webhook_senders()

    def start(self, worker: Any) -> None:
        for sender in self._senders:
            sender.start()

    def stop(self, worker: Any) -> None:
        drain([sender for sender in self._senders if sender.is_alive()])


def _capacity(worker: Any) -> int:
    """What an autoscaled pool may grow to: it grows only for messages that it has been sent."""
    return int(worker.autoscaler.max_concurrency if worker.autoscaler else worker.pool.num_processes)


def _find_clusters() -> None:
    """Before the worker advertises its connections. A server that is down is asked until it answers."""

    def keep_asking() -> None:
        while not system.clusters.probe():
            time.sleep(_PROBE_SECONDS)

    if not system.clusters.probe():
        threading.Thread(target=keep_asking, name="clusters", daemon=True).start()


def _report_on_redis() -> None:
    try:
        for finding in check_redis(system.connection, system.store.kind):
            if finding.status is not Level.OK:
                level = logging.ERROR if finding.status is Level.FAULT else logging.WARNING
                log.log(level, "Redis, %s: %s", finding.check, finding.message)
    except (BadInput, Unreachable) as error:
        log.warning("%s", error)
