"""The one place that wires Executor's parts together. Clients, the HTTP API, workers and beats all use it."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, cached_property, partial
from importlib import import_module
from typing import TYPE_CHECKING

from executor.access.audit_log import AuditLog
from executor.access.memo import Memo
from executor.access.token_store import TokenStore
from executor.broker.dispatch import Broker
from executor.broker.results import Results
from executor.client.lazy import built_at_first_use
from executor.domain.errors import BadInput, Unreachable
from executor.domain.outcomes import StepError
from executor.domain.schedule.execution import Execution
from executor.domain.schedule.state import Schedule
from executor.engine.confirm import Confirmer
from executor.events.history import History
from executor.events.sender import Sender
from executor.events.subscribers import Subscribers
from executor.events.tail import Tail
from executor.ledger.backlog import Backlog
from executor.ledger.catalog import Capabilities, Catalog
from executor.ledger.celery_names import all_queues, queue_names_of, rollback_queue
from executor.ledger.connection import Connection
from executor.ledger.fleet import Fleet
from executor.ledger.ledger import Ledger
from executor.ledger.plans import Plans
from executor.ledger.renewals import Renewals
from executor.ledger.replicas import ReplicatedTasks
from executor.ledger.retry_window import FAILOVER_SECONDS, RESTART_SECONDS
from executor.ledger.tasks import Tasks
from executor.ledger.upgrade_need import UpgradeNeed, upgrade_need
from executor.local.private import disk_fault, folder_in, has_data
from executor.local.processes import child_environment
from executor.local.store import Kind, Store, open_store
from executor.local.worker import ON_DEMAND_VARIABLE, LocalWorker, OnDemand
from executor.planfile.views import DiffView
from executor.schedules.app_calls import AppCalls
from executor.schedules.engine import ScheduleEngine
from executor.schedules.follow import stored
from executor.schedules.store import ScheduleStore
from executor.settings import MEMORY_URL, Settings
from executor.telemetry.tracing import Tracer
from executor.verify.store import Verifications

if TYPE_CHECKING:
    from celery import Celery

    from executor.broker.chains import Chains
    from executor.broker.inbox import Inbox
    from executor.engine.runner.stage import StageRunner
    from executor.engine.upgrade import Upgrade
    from executor.engine.upkeep.key_renewer import KeyRenewer
    from executor.notifications.notification import Notification
    from executor.planfile.checks.plan import CheckedPlan
    from executor.replay.archive.archives import Archives
    from executor.replay.stored import StoredPlans
    from executor.schedules.relay import Relays
    from executor.steps.base import Reading
    from executor.steps.clusters import Clusters
    from executor.steps.custom.isolation import StepProcesses
    from executor.steps.targets import Targets
    from executor.verify.verifier import Verifier

log = logging.getLogger(__name__)


class System:
    """Executor on one Redis. Building it opens no connection.

    The attributes are the parts that any process may use. The methods build those that only some need.
    A part that is slow to import is imported where it is built. `preload.py` explains when that happens.
    """

    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings, self.store = settings, store
        self.tracer = Tracer()
        # How long a caller that waits or follows puts up with a Redis that is out of reach.
        self.retry_seconds = FAILOVER_SECONDS if store.sentinels else RESTART_SECONDS

        # The ledger. The first use of its connection upgrades what an older release has stored.
        self.connection = connection = self._new_connection(prepare=self._upgrade_ledger)
        self.plans = Plans(connection)
        self.tasks = ReplicatedTasks(connection) if store.sentinels else Tasks(connection)
        self.backlog = Backlog(connection)
        self.fleet = Fleet(connection, settings.quota)
        self.catalog = Catalog(connection, settings.projection_ttl)
        self.verifications = Verifications(connection)

        # Schedules, and the engine that runs them and the plans.
        self.schedules = ScheduleStore(connection, self._schedule_message)
        self.engine = ScheduleEngine(
            self.plans,
            self.tasks,
            self.backlog,
            self.fleet,
            Broker(connection, lambda: self.celery, lambda: self.chains),
            self.tracer,
            self.schedules,
            Results(connection),
            AppCalls(connection),
            self._relays,
        )

        # Events.
        self.history = History(connection, self.plans, self.retry_seconds)
        self.tail = Tail(connection, self.history)
        self.delivery = Subscribers(settings, connection)

        # Access.
        self.audit = AuditLog(connection, settings.audit_ttl)
        self.tokens = TokenStore(connection)
        self.memo = Memo()

        # The worker that a waiting client may start.
        self.local_worker: OnDemand = LocalWorker(
            child_environment(settings, store), all_queues(settings.namespace)
        )

    @built_at_first_use
    def celery(self) -> Celery:
        from executor.broker.app import create_app

        return create_app(self.store.url, self.settings)

    @built_at_first_use
    def chains(self) -> Chains:
        from executor.broker.chains import Chains

        return Chains(self.celery, self.settings.namespace, self.connection.database)

    @built_at_first_use
    def inbox(self) -> Inbox:
        from executor.broker.inbox import Inbox

        return Inbox(self.connection, self.celery)

    @built_at_first_use
    def stored_plans(self) -> StoredPlans:
        from executor.replay.stored import StoredPlans

        return StoredPlans(self.connection, self.history)

    @built_at_first_use
    def clusters(self) -> Clusters:
        """What a worker has learnt of its connections."""
        from executor.steps.clusters import Clusters

        return Clusters(self.settings.connections)

    def close(self) -> None:
        if "celery" in vars(self):
            self.celery.close()
        self.connection.close()
        self.store.close()

    # Parts for clients.

    def capabilities(self) -> Capabilities | None:
        """Returns what the workers have, or None if no worker has registered any and none is running."""
        if registered := self.catalog.read():
            return registered
        return {} if self.backlog.workers() else None

    def archives(self) -> Archives:
        from executor.replay.archive.archives import Archives
        from executor.replay.archive.contents import Contents
        from executor.replay.archive.files import ArchiveFiles

        contents = Contents(self.connection, self.stored_plans, _upgrade_on(self.connection))
        find_execution = partial(stored, self.engine)
        return Archives(self.engine, self.stored_plans, contents, ArchiveFiles(), find_execution)

    def diff(self, checked: CheckedPlan) -> DiffView:
        """Compares what the plan would write with what this process's connections have now."""
        from executor.planfile.diff import diff
        from executor.steps.setup import step_types
        from executor.templates.secrets import Secrets

        targets = self._targets()
        types = step_types(self.settings, targets, cache(self.capabilities))
        read = partial(_read_for_diff, targets)
        return diff(checked, types, Secrets(os.environ), read, self.tasks.holding_secrets)

    # Parts for workers.

    def stage_runner(self, processes: StepProcesses | None = None) -> StageRunner:
        """Builds the runner. Raises BadInput if a setting that only steps use is wrong.

        Without `processes`, custom steps run in this process.
        """
        from executor.engine.runner.leases import Leases
        from executor.engine.runner.stage import StageRunner
        from executor.steps.custom.registry import custom_types
        from executor.steps.setup import step_types
        from executor.templates.secrets import Secrets

        custom_types(self.settings.include)
        leases = Leases(self.tasks, self.settings.lease_seconds)
        targets = replace(self._targets(), isolated=processes.perform if processes else None)
        types = step_types(self.settings, targets, dict)
        return StageRunner(self.engine, leases, types, Secrets(os.environ), ON_DEMAND_VARIABLE in os.environ)

    def confirmer(self) -> Confirmer:
        from executor.steps.redis_write.losses import find_losses

        targets = self._targets()
        return Confirmer(
            self.engine, lambda id, journals, undone: find_losses(targets, id, journals, undone=undone)
        )

    def verifier(
        self,
        queues: Callable[[], Collection[str]],
        capacity: Callable[[], int],
        processes: StepProcesses | None = None,
    ) -> Verifier:
        """Builds the verifier of a worker that takes these Celery queues."""
        from executor.steps.redis_write.compare import reread
        from executor.steps.setup import step_types
        from executor.templates.secrets import Secrets
        from executor.verify.tenant import TenantVerifier
        from executor.verify.verifier import Verifier

        def queue_names() -> set[str]:
            namespace = self.settings.namespace
            return queue_names_of(namespace, set(queues()) - {rollback_queue(namespace)})

        targets = replace(self._targets(), isolated=processes.perform if processes else None)
        types = step_types(self.settings, targets, dict)
        tenants = TenantVerifier(self.plans, self.tasks, types, Secrets(os.environ), partial(reread, targets))
        return Verifier(self.verifications, tenants, queue_names, capacity)

    def register_capabilities(self, *, replace: bool) -> None:
        """Registers this worker's step types, services, connections and quota."""
        probed = {name: {"cluster": is_cluster} for name, is_cluster in self.clusters.known.items()}
        connections = {**self._own_capabilities["connection"], **probed}
        capabilities = {**self._own_capabilities, "connection": connections}
        self.catalog.register_capabilities(capabilities, replace=replace)
        # A server's own answer always replaces an entry that was made while the server was down.
        self.catalog.register_capabilities({"connection": probed}, replace=True)
        self.fleet.register_quota()

    # Parts for a worker's background threads. Each gets a connection of its own, because the pool may fork
    # while the thread is using it, and the new process must not find the shared connection locked.

    def key_renewer(self) -> KeyRenewer:
        from executor.engine.upkeep.key_renewer import KeyRenewer
        from executor.steps.renew import renew_again
        from executor.templates.secrets import Secrets

        renewals = Renewals(self._new_connection())
        return KeyRenewer(renewals, partial(renew_again, self._targets()), Secrets(os.environ))

    def webhook_senders(self) -> list[Sender]:
        """Builds the threads that send webhooks and notifications. Raises BadInput for a wrong setting."""
        self.settings.refuse_strays()
        return [
            *Subscribers(self.settings, self._new_connection()).webhook_senders(),
            *(sender for notification in self.notifications() for sender in notification.senders()),
        ]

    def notifications(self) -> list[Notification]:
        from executor.notifications.notification import Notification

        connection = self._new_connection()
        fleet = Fleet(connection, self.settings.quota)
        ledger = Ledger(Plans(connection), Tasks(connection), Backlog(connection), fleet)
        return [Notification(name, self.settings, connection, ledger) for name in self.settings.notifications]

    def own_inbox(self) -> Inbox:
        from executor.broker.inbox import Inbox

        return Inbox(self._new_connection(), self.celery)

    def _relays(self) -> Relays:
        from executor.schedules.relay import Relays

        return Relays(self._new_connection(), self.settings.celery)

    @cached_property
    def _own_capabilities(self) -> Capabilities:
        from executor.steps.setup import capabilities_of

        return capabilities_of(self.settings)

    def _targets(self) -> Targets:
        """Builds what steps act on: the named connections, the services and the user's Celery tasks."""
        from executor.broker.user_tasks import UserTasks
        from executor.steps.setup import targets_of

        user_tasks = UserTasks(self.connection, self.celery, self.settings.celery)
        return targets_of(self.settings, self.store.steps_url, user_tasks, self.connection)

    def _schedule_message(self, schedule: Schedule, execution: Execution) -> dict[str, object]:
        from executor.schedules.messages import Messages
        from executor.steps.celery_task import check_task_name

        check_name = partial(check_task_name, allowed=self.settings.allowed_tasks)
        return Messages(self.celery, self.settings.namespace, check_name).of(schedule, execution)

    def _new_connection(self, prepare: Callable[[], None] | None = None) -> Connection:
        has_info = self.store.kind is not Kind.MEMORY
        return Connection(
            self.store.url, self.settings, has_info=has_info, prepare=prepare, diagnose=self._disk_fault
        )

    def _disk_fault(self) -> Unreachable | None:
        """Returns an error if the private Redis is down because of its disk."""
        return disk_fault(folder_in(self.settings.home)) if self.settings.redis_url is None else None

    def _upgrade_ledger(self) -> None:
        # The shared connection would call this again before its first command.
        with closing(self._new_connection()) as connection:
            if upgrade_need(connection) is not UpgradeNeed.NONE:
                _upgrade_on(connection).of_ledger()


class LazySystem:
    """Opens the store at first use, so that checking a plan starts no Redis.

    Only a process that runs one short command in one thread may turn `preload` off.
    """

    def __init__(self, settings: Settings, *, preload: bool = True) -> None:
        if preload:
            import_module("executor.client.preload")
        self.settings = settings
        self._lock = threading.Lock()
        self._system: System | None = None

    def get(self, *, may_fall_back: bool = False) -> System:
        """Returns the system. With `may_fall_back`, the setting `fallback_to_memory` applies."""
        # An open system is returned without the lock, which a forked pool process could inherit locked.
        if system := self._system:
            return system
        with self._lock:
            if self._system is None:
                self._system = self._open(may_fall_back and self.settings.fallback_to_memory)
            return self._system

    def capabilities(self) -> Capabilities | None:
        """Returns what the workers have. It starts no new Redis, because no worker can have used that."""
        url, home = self.settings.redis_url, self.settings.home
        is_new = url == MEMORY_URL or (url is None and not has_data(home))
        return None if is_new else self.get().capabilities()

    def close(self) -> None:
        with self._lock:
            system, self._system = self._system, None
        if system:
            system.close()

    def _open(self, fall_back: bool) -> System:
        try:
            system = System(self.settings, open_store(self.settings))
            if fall_back:
                system.connection.now()  # This raises now if Redis is out of reach.
            return system
        except Unreachable as error:
            if not fall_back:
                raise
            log.warning("%s Going on in memory: nothing is kept, and no other process sees its locks.", error)
            return System(self.settings, open_store(self.settings, in_memory=True))


def _upgrade_on(connection: Connection) -> Upgrade:
    from executor.engine.upgrade import Upgrade
    from executor.steps.built_in import BUILT_IN
    from executor.steps.types import StepTypes

    return Upgrade(connection, StepTypes(None, lambda: BUILT_IN))


def _read_for_diff(targets: Targets, readings: Sequence[Reading]) -> list[str | None]:
    """Reads the tenants' current values, and turns a step's error into a client's."""
    try:
        return targets.read(readings)
    except StepError as error:
        if error.code == "UNKNOWN_CONNECTION":
            raise BadInput(str(error)) from None
        raise Unreachable(str(error)) from None
