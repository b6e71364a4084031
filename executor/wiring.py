"""The one place where the use cases meet Redis, Celery and the step types."""

import getpass
import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import redis

from executor.application.checking.plan import CheckedPlan, Defaults, check_plan
from executor.application.checking.source import Source
from executor.application.looking.diff import Command, diff
from executor.application.looking.views import DiffView
from executor.application.looking.wait import ProvideWorker
from executor.application.ports import Ports
from executor.application.records import PlanRecord
from executor.application.running.leases import Leases
from executor.application.running.legs import undo_specs
from executor.application.running.stage import StageRunner
from executor.application.secrets import Secrets, secrets_in, secrets_named, variables_of
from executor.application.step import StepTypes
from executor.domain.errors import Refused, Unreachable
from executor.domain.spec import Change
from executor.infrastructure.celery.app import create_app
from executor.infrastructure.celery.broker import CeleryBroker
from executor.infrastructure.celery.inbox import Inbox
from executor.infrastructure.celery.results import RESULT_PREFIX
from executor.infrastructure.ledger.backlog import RedisBacklog
from executor.infrastructure.ledger.connection import Connection
from executor.infrastructure.ledger.history import RedisHistory
from executor.infrastructure.ledger.plans import RedisPlans
from executor.infrastructure.ledger.tasks import RedisTasks
from executor.infrastructure.redis_url import connect
from executor.infrastructure.servers.local_worker import ON_DEMAND_VARIABLE, LocalWorker
from executor.infrastructure.servers.processes import child_environment
from executor.infrastructure.servers.store import Kind, Store, open_store
from executor.settings import Settings
from executor.steps import BUILT_IN
from executor.steps.targets import Targets, read_values

log = logging.getLogger(__name__)


class System:
    """Executor on one Redis. Building it opens no connection."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings, self.store = settings, store
        self.connection = Connection(store.url, settings)
        self.celery = create_app(store.url, settings)
        self.plans = RedisPlans(self.connection)
        self.tasks = RedisTasks(self.connection)
        self.backlog = RedisBacklog(self.connection)
        self.history = RedisHistory(self.connection, self.plans)
        self.inbox = Inbox(self.connection, self.celery)
        self.ports = Ports(
            self.plans, self.tasks, self.backlog, CeleryBroker(self.celery, settings.namespace)
        )
        self._types = _step_types(settings, cache(lambda: connect(store.steps_url)))
        self.local_worker = LocalWorker(child_environment(settings, store))

    def stage_runner(self) -> StageRunner:
        leases = Leases(self.tasks, self.settings.lease_seconds)
        return StageRunner(
            self.ports, leases, self._types, Secrets(os.environ), ON_DEMAND_VARIABLE in os.environ
        )

    def diff(self, checked: CheckedPlan) -> DiffView:
        return diff(checked, self._types, Secrets(os.environ), self._read_targets)

    def _read_targets(self, commands: Sequence[Command]) -> list[str | None]:
        with self.connection.redis(), connect(self.store.steps_url) as client:
            return read_values(client, commands)

    @contextmanager
    def workers_on_demand(self, *, always: bool = False) -> Iterator[ProvideWorker]:
        """Gives a function that starts a worker for a plan that has none, if the Redis is Executor's own."""

        def provide(record: PlanRecord) -> bool:
            if record.workers or (self.store.kind is Kind.CONFIGURED and not always):
                return False
            change = self.plans.change(record.plan.id)
            named = (
                secrets_in(undo_specs(change, self._types)) if record.only_undoes else secrets_named(change)
            )
            self.local_worker.require(variables_of(named))
            self.local_worker.ensure_running(min(record.plan.max_concurrency, record.plan.total))
            return True

        with self.local_worker.available():
            yield provide

    def check_secrets(self, change: Change) -> None:
        """Secrets are the workers'. Whoever runs a plan with some of their own expects those to be used."""
        needed = variables_of(secrets_named(change))
        if not self.backlog.workers():
            self.local_worker.require(needed)
        elif not self.local_worker.running and (own := sorted(needed & os.environ.keys())):
            if self.store.kind is Kind.PRIVATE:
                raise Refused(
                    f"A worker is already running, and would use its own {', '.join(own)}. "
                    "Unset that here to accept it, or choose another EXECUTOR_HOME."
                )
            log.warning("The workers use their own %s, not the one that is set here.", ", ".join(own))

    def close(self) -> None:
        self.celery.close()
        self.connection.close()
        self.store.close()


class LazySystem:
    """Opens the store at first use, so that checking a plan starts no Redis."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._system: System | None = None

    def get(self, *, may_fall_back: bool = False) -> System:
        with self._lock:
            if self._system is None:
                self._system = self._open(may_fall_back and self._settings.fallback_to_memory)
            return self._system

    def close(self) -> None:
        with self._lock:
            system, self._system = self._system, None
        if system:
            system.close()

    def _open(self, fall_back: bool) -> System:
        try:
            system = System(self._settings, open_store(self._settings))
            if fall_back:
                system.connection.now()
            return system
        except Unreachable as error:
            if not fall_back:
                raise
            log.warning("%s Going on in memory: nothing is kept, and no other process sees its locks.", error)
            return System(self._settings, open_store(self._settings, in_memory=True))


def check(source: Source, vars: Mapping[str, Any], settings: Settings) -> CheckedPlan:
    polling = settings.health_check
    health_check = {
        "interval": polling.interval,
        "attempts": polling.attempts,
        "expect": {polling.field: "{{ plan.version }}"},
    }
    defaults = Defaults(settings.max_concurrency, {"health_check": health_check})
    return check_plan(source, vars, _step_types(settings, _no_redis), defaults)


def whoami() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        user = str(os.getuid())
    return f"{user}@{socket.gethostname()}"


def _step_types(settings: Settings, connect: Callable[[], redis.Redis]) -> StepTypes:
    reserved = (f"{settings.namespace}:", f"{settings.namespace}.", RESULT_PREFIX, "_kombu.")
    return StepTypes(BUILT_IN, Targets(settings.namespace, reserved, connect))


def _no_redis() -> redis.Redis:
    raise RuntimeError("Checking a plan runs no step.")
