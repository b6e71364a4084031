"""Sends admitted Tasks as a Celery group of chains."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import redis
from celery import Celery, chain, group
from kombu.exceptions import KombuError

from executor.application.records import Admitted, Order
from executor.domain.errors import Unreachable
from executor.domain.spec import Change
from executor.domain.task import Phase
from executor.infrastructure.celery.names import RUN_STAGE, celery_id, queue_for

# Each message carries the rest of its chain, so a long chain goes in parts.
_LINKS = 10


class StageFailed(Exception):
    """How Celery and Flower show a stage that failed."""


class CeleryBroker:
    def __init__(self, app: Celery, namespace: str) -> None:
        self._app, self._namespace = app, namespace

    def send(self, chains: Sequence[tuple[Admitted, Change | None]]) -> None:
        rollout = group([self._chain(*parts) for parts in chains], app=self._app)
        with broker_errors(), self._app.producer_or_acquire() as producer, producer.batch():
            rollout.apply_async(producer=producer, add_to_parent=False)

    def mark_failed(self, order: Order, why: str) -> None:
        error = StageFailed(why)
        with broker_errors(), self._app.events.default_dispatcher() as events:
            self._app.backend.mark_as_failure(celery_id(order), error)
            events.send("task-failed", uuid=celery_id(order), exception=repr(error), traceback="")

    def _chain(self, task: Admitted, change: Change | None) -> Any:
        first, names = task.order, [task.phase.value]
        if change and task.phase is Phase.STAGES:
            names = [stage.name for stage in change.stages[first.stage :][:_LINKS]]
        about = f"tenant {task.tenant}, plan {change.name if change else first.plan_id}"
        queue = queue_for(self._namespace, task.queue, undo=task.phase is Phase.ROLLBACK)
        links = [
            self._link(replace(first, stage=at), name, about, queue)
            for at, name in enumerate(names, first.stage)
        ]
        return chain(links, app=self._app)

    def _link(self, order: Order, name: str, about: str, queue: str) -> Any:
        return self._app.signature(
            RUN_STAGE,
            args=(order.task_id, order.stage, order.ticket),
            immutable=True,
            task_id=celery_id(order),
            queue=queue,
            # Flower shows these two in place of the task's name and arguments, and cuts long ones short.
            shadow=name,
            argsrepr=about,
        )


@contextmanager
def broker_errors() -> Iterator[None]:
    try:
        yield
    except (KombuError, redis.RedisError, OSError) as error:
        raise Unreachable(f"The broker cannot be reached: {error}") from error
