"""The public Python client. Its methods are in the modules of this folder, by subject."""

from typing import Self

from executor.access.audit import EntryPoint
from executor.client.actor import Actor
from executor.client.admin import Audit, Tokens
from executor.client.control import Control
from executor.client.dead_letters import DeadLetters
from executor.client.freezes import Freezes
from executor.client.gates import Gates
from executor.client.history import History
from executor.client.output import Output
from executor.client.reports import Reports
from executor.client.schedules import Schedules
from executor.client.status import Status
from executor.client.submitting import Submitting
from executor.client.subscriptions import Subscriptions
from executor.client.system import LazySystem
from executor.client.verify import Verifying
from executor.client.versions import FleetVersions
from executor.doctor.checks import (
    Finding,
    check_beat,
    check_fleet,
    check_quota,
    check_redis,
    check_release,
    check_sentinels,
    check_subscriptions,
)
from executor.settings import Settings
from executor.status.fleet import survey


class Client(
    Submitting, Control, DeadLetters, FleetVersions, Gates, History, Output, Reports, Verifying, Status
):
    """Submits, watches and controls plans. Threads may share one client.

    `Client()` reads the settings, and `Client(redis_url)` overrides the address. It connects at first use.
    Schedules, freezes, subscriptions, tokens and the audit log are at `client.schedules`, `client.freezes`,
    `client.subscriptions`, `client.tokens` and `client.audit`.

    A `plan` argument is a plan's id, a unique prefix of its id, or its name. A name means the newest plan
    with that name. Methods that take `tenants` also accept one Task's id as `plan`, or the Celery id of one
    of its stages. Durations are in seconds.

    A plan that fails raises nothing, so check its `status`. Executor's errors are subclasses of
    `ExecutorError`.
    """

    _entry_point = EntryPoint.PYTHON
    _preloads = True

    def __init__(self, redis_url: str | None = None) -> None:
        settings = Settings.load(**({} if redis_url is None else {"redis_url": redis_url}))
        self._act_as(Actor(LazySystem(settings, preload=self._preloads), self._entry_point))

    def _act_as(self, actor: Actor) -> None:
        super()._act_as(actor)
        self.schedules, self.subscriptions = Schedules(actor), Subscriptions(actor)
        self.freezes, self.tokens, self.audit = Freezes(actor), Tokens(actor), Audit(actor)

    @property
    def redis_url(self) -> str:
        """The URL of the Redis that has the plans. If none is configured, this starts the private one."""
        return self._system.get().store.url

    def doctor(self) -> list[Finding]:
        """Checks Redis, the connections and services, the workers, the subscriptions and beat."""
        from executor.doctor.targets import check_targets

        system = self._system.get()
        fleet = survey(system.engine)
        return [
            *check_redis(system.connection, system.store.kind),
            *check_sentinels(system.connection, system.store.sentinels, self._settings.lease_seconds),
            *check_targets(self._settings),
            *check_fleet(fleet, system.backlog.dead_letters(), system.stored_plans.drifted()),
            *check_release(system.backlog.of_other_formats(fleet.workers)),
            *check_quota(system.fleet.quotas(), system.fleet.unfinished(["tasks"])["tasks"]),
            *check_subscriptions(self.subscriptions.list(), self._settings.feed_length),
            *check_beat(system.schedules),
        ]

    def close(self) -> None:
        """Closes the connections.

        The private Redis stops once nothing else uses it. With `memory://`, all plans are lost.
        """
        self._system.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
