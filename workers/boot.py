"""Celery boot steps for the worker's services, and its senders of webhooks and notifications."""

import logging
import time
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

from celery import bootsteps

from executor.doctor.checks import Level, check_redis
from executor.domain.errors import BadInput, Unreachable
from executor.engine.upkeep.forks import ForkLock
from executor.engine.upkeep.leader import LeaderLease
from executor.engine.upkeep.service import Service, ServiceThread
from executor.events.sender import drain
from executor.ledger.celery_names import all_queues, queue_name_of
from workers.fetching import fetches
from workers.processes import Forks, check_processes
from workers.queues import MOST_REQUESTS
from workers.services import services_of
from workers.system import system

log = logging.getLogger(__name__)
# How long a shutdown waits for the services, which may be stuck on a Redis that does not answer.
_STOP_SECONDS = 5

_fork_lock = ForkLock()
_fork_lock.guard_forks()


class Services(bootsteps.StartStopStep):  # type: ignore[misc]
    requires = (Forks,)
    _threads: Sequence[ServiceThread] = ()

    def start(self, worker: Any) -> None:
        _report_on_redis()
        _warn_of_no_queue(_queues(worker))
        # The first registration of capabilities says which connections are clusters.
        system.clusters.probe()
        fetches.pool_size = min(_capacity(worker), MOST_REQUESTS)
        queues, capacity = partial(_queues, worker), partial(_capacity, worker)
        services = services_of(system, worker.hostname, queues, capacity, check_processes)
        self._threads = [_thread_for(service) for service in services]
        for thread in self._threads:
            thread.start()

    def close(self, worker: Any) -> None:
        """Celery calls this as a shutdown begins. From now on the worker takes no more stages."""
        stopping = [thread for thread in self._threads if not thread.service.runs_through_shutdown]
        for thread in stopping:
            thread.stop()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in stopping:
            thread.join(max(deadline - time.monotonic(), 0))

    stop = terminate = close


class Webhooks(bootsteps.StartStopStep):  # type: ignore[misc]
    requires = (Forks,)

    def __init__(self, worker: Any, **options: Any) -> None:
        self._senders = system.webhook_senders()

    def start(self, worker: Any) -> None:
        for sender in self._senders:
            sender.start()

    def stop(self, worker: Any) -> None:
        drain([sender for sender in self._senders if sender.is_alive()])


def _queues(worker: Any) -> Collection[str]:
    """Returns the queues that the worker takes now. Celery's remote control can add and cancel them."""
    return list(worker.app.amqp.queues.consume_from)


def _capacity(worker: Any) -> int:
    """Returns the pool's size, or an autoscaled pool's maximum: it grows only once it has messages."""
    return int(worker.autoscaler.max_concurrency if worker.autoscaler else worker.pool.num_processes)


def _thread_for(service: Service) -> ServiceThread:
    lease = LeaderLease(system.connection, service.name, service.interval) if service.leader_only else None
    return ServiceThread(service, lease, nullcontext if service.has_own_connections else _fork_lock.shared)


def _warn_of_no_queue(queues: Collection[str]) -> None:
    namespace = system.settings.namespace
    ours = all_queues(namespace)
    if not any(queue in ours or queue_name_of(namespace, queue) for queue in queues):
        names = ", ".join([*ours, f"{ours[0]}.NAME for a plan's `queue`"])
        log.warning("This worker takes none of Executor's queues: %s", names)


def _report_on_redis() -> None:
    try:
        for finding in check_redis(system.connection, system.store.kind):
            if finding.status is not Level.OK:
                level = logging.ERROR if finding.status is Level.FAULT else logging.WARNING
                log.log(level, "Redis, %s: %s", finding.check, finding.message)
    except (BadInput, Unreachable) as error:
        log.warning("%s", error)
