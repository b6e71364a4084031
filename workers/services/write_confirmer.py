"""Checks that the named connections still have what plans wrote to them."""

from collections.abc import Callable, Collection

from executor.client.system import System
from executor.engine.upkeep.service import Service
from executor.ledger.celery_names import queue_names_of


def write_confirmer(system: System, queues: Callable[[], Collection[str]]) -> Service:
    # A server may hang for long, and forks must not wait for it. So this service has a System of its own.
    confirmer = System(system.settings, system.store).confirmer()

    def confirm() -> None:
        confirmer.confirm_due(queue_names_of(system.settings.namespace, queues()))

    # Every worker runs it, because plans wait for it, and only a queue's own workers have its connections.
    return Service("write-confirmer", 0.25, confirm, has_own_connections=True, runs_through_shutdown=True)
