"""Builds the step types, and the systems that they act on, from the settings."""

import time
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import NoReturn

from executor.broker.user_tasks import UserTasks
from executor.databases.pool import Pool
from executor.domain.errors import Unreachable
from executor.domain.superseding import Subject
from executor.ledger.catalog import Capabilities
from executor.ledger.celery_results import RESULT_PREFIX
from executor.ledger.connection import Connection
from executor.ledger.connection_slots import ConnectionSlots
from executor.ledger.errors import as_step_errors
from executor.ledger.tasks import Tasks
from executor.net.http.client import HttpClient
from executor.net.redis_url import connect, without_password
from executor.settings import ServiceSettings, Settings
from executor.settings.databases import Dialect
from executor.settings.tls import tls_of
from executor.steps.built_in import BUILT_IN
from executor.steps.clusters import is_cluster
from executor.steps.custom.capabilities import capability_of, from_capability
from executor.steps.custom.registry import custom_types
from executor.steps.discovery.service import NacosService, Service
from executor.steps.targets import Targets
from executor.steps.types import Classes, StepTypes

# Reads the workers' capabilities, or gives None if they are unknown. It is called only for a name that this
# process does not know.
ReadCapabilities = Callable[[], Capabilities | None]


def step_types(settings: Settings, targets: Targets | None, capabilities: ReadCapabilities) -> StepTypes:
    @cache
    def registered() -> Classes:
        return {
            name: from_capability(capability)
            for name, capability in (capabilities() or {}).get("step", {}).items()
        }

    return StepTypes(targets, lambda: BUILT_IN, partial(custom_types, settings.include), registered)


def capabilities_of(settings: Settings) -> Capabilities:
    """Returns what a worker registers. It omits addresses, because they may contain passwords."""
    return {
        **{kind: {name: {} for name in names} for kind, names in settings.names.items()},
        "database": {name: {"dialect": database.dialect} for name, database in settings.databases.items()},
        "app": {name: {"lacks_results": app.lacks_results} for name, app in settings.celery.items()},
        "step": {name: capability_of(cls) for name, cls in custom_types(settings.include).items()},
    }


def app_lacks_results(settings: Settings, capabilities: ReadCapabilities, name: str) -> str | None:
    """Says why a Celery app's results cannot be read, by these settings or else by the workers'."""
    if name in settings.celery:
        return settings.celery[name].lacks_results
    return (capabilities() or {}).get("app", {}).get(name, {}).get("lacks_results")


def leads_to_cluster(settings: Settings, capabilities: ReadCapabilities, name: str) -> bool:
    """Asks the server if this process can reach it, and otherwise uses what the workers have found."""
    url = settings.connections.get(name)
    if url and (answer := _is_cluster_cached(url, int(time.monotonic() / 60))) is not None:
        return answer
    try:
        return bool((capabilities() or {}).get("connection", {}).get(name, {}).get("cluster"))
    except Unreachable:  # A plan can be validated without the ledger.
        return False


def dialect_of(settings: Settings, capabilities: ReadCapabilities, name: str) -> Dialect | None:
    if name in settings.databases:
        return settings.databases[name].dialect
    registered = (capabilities() or {}).get("database", {}).get(name)
    return Dialect(registered["dialect"]) if registered else None


@lru_cache(maxsize=256)
def _is_cluster_cached(url: str, minute: int) -> bool | None:
    """Caches the answer for the `minute`, because a silent server would delay each plan check by seconds."""
    return is_cluster(url)


def targets_of(
    settings: Settings, redis_url: str | None, tasks: UserTasks | None, ledger: Connection | None = None
) -> Targets:
    """Builds the targets without connecting to any. Checking a plan needs only `settings`."""
    tls = tls_of(settings)
    urls: dict[str | None, str] = {None: redis_url or "", **settings.connections}  # type: ignore[dict-item]
    # `allowed_hosts` limits what plans may call. It does not apply to Nacos, which the settings name.
    registry = HttpClient(tls)

    def service(name: str, given: ServiceSettings) -> Service:
        if given.nacos is None:
            return Service(given)
        connection = (lambda: ledger) if ledger else _unavailable_while_checking
        return NacosService(name, given, given.nacos, registry, connection, settings.projection_ttl)

    def has_held_secret(subjects: Sequence[Subject]) -> bool:
        with as_step_errors():
            return bool(Tasks(ledger or _unavailable_while_checking()).holding_secrets(subjects))

    pool = ledger and Pool(ConnectionSlots(ledger, settings.lease_seconds))
    return Targets(
        settings.namespace,
        (f"{settings.namespace}:", f"{settings.namespace}.", RESULT_PREFIX, "_kombu."),
        {name: cache(partial(connect, url)) for name, url in urls.items()},
        HttpClient(tls, settings.allowed_hosts),
        {name: service(name, given) for name, given in settings.services.items()},
        (lambda: tasks) if tasks else _unavailable_while_checking,
        without_password(redis_url or ""),
        settings.allowed_tasks,
        has_held_secret,
        settings.commands,
        settings.is_private,
        settings.databases,
        (lambda: pool) if pool else _unavailable_while_checking,
        partial(dialect_of, settings, dict),
    )


def _unavailable_while_checking() -> NoReturn:
    raise RuntimeError("Checking a plan runs no step.")
