"""The Python interface. A client's methods stand in the modules here, by subject."""

from typing import Self

from executor.access.audit import EntryPoint
from executor.client.actor import Actor
from executor.client.admin import Audit, Tokens
from executor.client.control import Control
from executor.client.dead_letters import DeadLetters
from executor.client.history import History
from executor.client.schedules import Schedules
from executor.client.status import Status
from executor.client.submitting import Submitting
from executor.client.subscriptions import Subscriptions
from executor.client.system import LazySystem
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
from executor.doctor.targets import check_targets
from executor.settings import Settings
from executor.status.fleet import survey


class Client(Submitting, Control, DeadLetters, History, Status):
    """Submits, watches and controls plans. Threads may share it.

    It also has `schedules`, `subscriptions`, `tokens` and `audit`.

    A `plan` argument is a plan's id, a unique prefix of it, or its name (the newest). Where `tenants` or
    `wave` can narrow it, it may also be one Task's id, or a Celery id of that Task.
    """

    _door = EntryPoint.PYTHON

    def __init__(self, redis_url: str | None = None) -> None:
        settings = Settings.load(**({} if redis_url is None else {"redis_url": redis_url}))
        self._act_as(Actor(LazySystem(settings), self._door))

    def _act_as(self, actor: Actor) -> None:
        super()._act_as(actor)
        self.schedules, self.subscriptions = Schedules(actor), Subscriptions(actor)
        self.tokens, self.audit = Tokens(actor), Audit(actor)

    @property
    def redis_url(self) -> str:
        """Where the plans are kept. With no Redis configured, this starts the private one."""
        return self._system.get().store.url

    def doctor(self) -> list[Finding]:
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
        """Let go of Redis. The private one stops when nothing else uses it; `memory://` forgets all."""
        self._system.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
