"""Sends admitted Tasks to the workers, and tells Celery when a stage has lost its worker."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import redis

from executor.domain.errors import Unreachable
from executor.domain.spec import PlanDefinition
from executor.ledger.admission import Admitted, StageMessage
from executor.ledger.celery_names import celery_id
from executor.ledger.connection import Connection

if TYPE_CHECKING:
    from celery import Celery

    from executor.broker.chains import Chains


class StageFailed(Exception):
    """The exception that Celery and Flower show for a stage that failed."""


class Broker:
    """Takes functions that return the Celery app and the chains, because a reader needs neither."""

    def __init__(
        self, connection: Connection, app: "Callable[[], Celery]", chains: "Callable[[], Chains]"
    ) -> None:
        self._connection, self._app, self._chains = connection, app, chains

    def send(self, chains: Sequence[tuple[Admitted, PlanDefinition | None]]) -> None:
        """Sends a group with a chain for each Task. Without a plan definition, a chain has one link."""
        self._connection.run("ledger/task/send", messages=self._chains().group(chains))

    def mark_failed(self, stage_message: StageMessage, why: str) -> None:
        """Shows a stage as failed in Celery and Flower, when its worker can no longer report that."""
        app, error = self._app(), StageFailed(why)
        with broker_errors(), app.events.default_dispatcher() as events:
            app.backend.mark_as_failure(celery_id(stage_message), error)
            events.send("task-failed", uuid=celery_id(stage_message), exception=repr(error), traceback="")


@contextmanager
def broker_errors() -> Iterator[None]:
    """Turns the errors of kombu and Redis into Unreachable."""
    from kombu.exceptions import KombuError

    try:
        yield
    except (KombuError, redis.RedisError, OSError) as error:
        raise Unreachable(f"The broker cannot be reached: {error}") from error
