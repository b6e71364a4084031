"""Executor on one Redis."""

import logging
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache, cached_property, partial

from executor.access.audit_log import AuditLog
from executor.access.memo import Memo
from executor.access.token_store import TokenStore
from executor.broker.app import create_app
from executor.broker.chains import Chains
from executor.broker.dispatch import Broker
from executor.broker.inbox import Inbox
from executor.broker.user_tasks import Results, UserTasks
from executor.domain.errors import BadInput, Unreachable
from executor.domain.outcomes import StepError
from executor.engine.confirm import Confirmer
from executor.engine.runner.leases import Leases
from executor.engine.runner.stage import StageRunner
from executor.engine.upgrade import Upgrade
from executor.engine.upkeep.key_renewer import KeyRenewer
from executor.events.history import History
from executor.events.subscribers import Subscribers
from executor.events.tail import Tail
from executor.events.webhooks import WebhookSender
from executor.ledger.backlog import Backlog
from executor.ledger.catalog import Capabilities, Catalog
from executor.ledger.celery_names import all_queues
from executor.ledger.connection import Connection
from executor.ledger.fleet import Fleet
from executor.ledger.plans import Plans
from executor.ledger.renewals import Renewals
from executor.ledger.replicas import ReplicatedTasks
from executor.ledger.retry_window import FAILOVER_SECONDS, RESTART_SECONDS
from executor.ledger.tasks import Tasks
from executor.local.private import disk_fault, folder_in, has_data
from executor.local.processes import child_environment
from executor.local.store import Kind, Store, open_store
from executor.local.worker import ON_DEMAND_VARIABLE, LocalWorker, OnDemand
from executor.planfile.checks.plan import CheckedPlan
from executor.planfile.diff import diff
from executor.planfile.views import DiffView
from executor.replay.archive.archives import Archives
from executor.replay.archive.contents import Contents
from executor.replay.archive.files import ArchiveFiles
from executor.replay.stored import StoredPlans
from executor.schedules.engine import ScheduleEngine
from executor.schedules.follow import stored
from executor.schedules.messages import Messages
from executor.schedules.store import ScheduleStore
from executor.settings import MEMORY_URL, Settings
from executor.steps.base import Reading
from executor.steps.built_in import BUILT_IN
from executor.steps.celery_task import check_task_name
from executor.steps.clusters import Clusters
from executor.steps.custom.registry import custom_types
from executor.steps.redis_write.losses import find_losses
from executor.steps.renew import renew_again
from executor.steps.setup import capabilities_of, step_types, targets_of
from executor.steps.targets import Targets
from executor.steps.types import StepTypes
from executor.telemetry.tracing import Tracer
from executor.templates.secrets import Secrets

log = logging.getLogger(__name__)


class System:
    """Executor on one Redis. Building it opens no connection."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings, self.store = settings, store
        self.connection = self._connect(prepare=self._upgrade_ledger)
        self.celery = create_app(store.url, settings)
        self.plans = Plans(self.connection)
        self.tasks = (ReplicatedTasks if store.sentinels else Tasks)(self.connection)
        self.backlog = Backlog(self.connection)
        self.retry_seconds = FAILOVER_SECONDS if store.sentinels else RESTART_SECONDS
        self.history = History(self.connection, self.plans, self.retry_seconds)
        self.tail = Tail(self.connection, self.history)
        self.audit, self.tokens = (
            AuditLog(self.connection, settings.audit_ttl),
            TokenStore(self.connection),
        )
        self.memo = Memo()
        self.stored_plans = StoredPlans(self.connection, self.history)
        self.delivery = Subscribers(settings, self.connection)
        self.inbox = Inbox(self.connection, self.celery)
        messages = Messages(
            self.celery, settings.namespace, partial(check_task_name, allowed=settings.allowed_tasks)
        )
        self.schedules = ScheduleStore(self.connection, messages.of)
        self.chains = Chains(self.celery, settings.namespace, self.connection.database)
        broker, results = (
            Broker(self.connection, self.celery, self.chains),
            Results(self.connection),
        )
        self.fleet, self.tracer = Fleet(self.connection, settings.quota), Tracer()
        self.engine = ScheduleEngine(
            self.plans, self.tasks, self.backlog, self.fleet, broker, self.tracer, self.schedules, results
        )
        self.catalog = Catalog(self.connection, settings.projection_ttl)
        self.clusters = Clusters(settings.connections)
        self.local_worker: OnDemand = LocalWorker(
            child_environment(settings, store), all_queues(settings.namespace)
        )

    def stage_runner(self) -> StageRunner:
        """Raises BadInput for a setting that only steps use."""
        custom_types(self.settings.include)
        leases = Leases(self.tasks, self.settings.lease_seconds)
        types = step_types(self.settings, self._targets(), dict)
        return StageRunner(self.engine, leases, types, Secrets(os.environ), ON_DEMAND_VARIABLE in os.environ)

    def key_renewer(self) -> KeyRenewer:
        """With connections of its own: a pool process that is forked must not find one of them in use."""
        renewals = Renewals(self._connect())
        return KeyRenewer(renewals, partial(renew_again, self._targets()), Secrets(os.environ))

    def webhook_senders(self) -> list[WebhookSender]:
        """With a connection of their own, as for renewing."""
        self.settings.refuse_strays()
        return Subscribers(self.settings, self._connect()).webhook_senders()

    def confirmer(self) -> Confirmer:
        targets = self._targets()
        return Confirmer(
            self.engine, lambda id, journals, undone: find_losses(targets, id, journals, undone=undone)
        )

    def own_inbox(self) -> Inbox:
        """With a connection of its own, as for renewing."""
        return Inbox(self._connect(), self.celery)

    def archives(self) -> Archives:
        contents = Contents(self.connection, self.stored_plans, _upgrade(self.connection))
        return Archives(
            self.engine, self.stored_plans, contents, ArchiveFiles(), partial(stored, self.engine)
        )

    def _connect(self, prepare: Callable[[], None] | None = None) -> Connection:
        has_info = self.store.kind is not Kind.MEMORY
        return Connection(
            self.store.url, self.settings, has_info=has_info, prepare=prepare, diagnose=self._disk_fault
        )

    def _disk_fault(self) -> Unreachable | None:
        return disk_fault(folder_in(self.settings.home)) if self.settings.redis_url is None else None

    def _upgrade_ledger(self) -> None:
        with closing(self._connect()) as own:
            _upgrade(own).of_ledger()

    def register_capabilities(self, *, replace: bool) -> None:
        found = {name: {"cluster": answer} for name, answer in self.clusters.known.items()}
        connections = {**self._capabilities["connection"], **found}
        self.catalog.register_capabilities({**self._capabilities, "connection": connections}, replace=replace)
        # What a server has said outranks an entry from a time when it was down.
        self.catalog.register_capabilities({"connection": found}, replace=True)
        self.fleet.register_quota()

    def capabilities(self) -> Capabilities | None:
        """What the workers have. None if none has said anything, and none is running."""
        return self.catalog.read() or ({} if self.backlog.workers() else None)

    def diff(self, checked: CheckedPlan) -> DiffView:
        targets = self._targets()

        def read(readings: Sequence[Reading]) -> list[str | None]:
            try:
                return targets.read(readings)
            except StepError as error:
                raise (BadInput if error.code == "UNKNOWN_CONNECTION" else Unreachable)(str(error)) from None

        types = step_types(self.settings, targets, cache(self.capabilities))
        return diff(checked, types, Secrets(os.environ), read, self.tasks.holding_secrets)

    @cached_property
    def _capabilities(self) -> Capabilities:
        return capabilities_of(self.settings)

    def _targets(self) -> Targets:
        tasks = UserTasks(self.connection, self.celery)
        return targets_of(self.settings, self.store.steps_url, tasks, self.connection)

    def close(self) -> None:
        self.celery.close()
        self.connection.close()
        self.store.close()


def _upgrade(connection: Connection) -> Upgrade:
    return Upgrade(connection, StepTypes(None, lambda: BUILT_IN))


class LazySystem:
    """Opens the store at first use, so that checking a plan starts no Redis."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._lock = threading.Lock()
        self._system: System | None = None

    def get(self, *, may_fall_back: bool = False) -> System:
        # An open system is returned without the lock, which a forked pool process could inherit locked.
        if system := self._system:
            return system
        with self._lock:
            if self._system is None:
                self._system = self._open(may_fall_back and self.settings.fallback_to_memory)
            return self._system

    def capabilities(self) -> Capabilities | None:
        """Without starting a Redis that can have heard of no worker."""
        url, home = self.settings.redis_url, self.settings.home
        unused = url == MEMORY_URL or (url is None and not has_data(home))
        return None if unused else self.get().capabilities()

    def close(self) -> None:
        with self._lock:
            system, self._system = self._system, None
        if system:
            system.close()

    def _open(self, fall_back: bool) -> System:
        try:
            system = System(self.settings, open_store(self.settings))
            if fall_back:
                system.connection.now()
            return system
        except Unreachable as error:
            if not fall_back:
                raise
            log.warning("%s Going on in memory: nothing is kept, and no other process sees its locks.", error)
            return System(self.settings, open_store(self.settings, in_memory=True))
