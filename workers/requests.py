"""What the tasks on the control queue share."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from celery import Task
from celery.exceptions import Reject

from executor.access.audit import Act, EntryPoint
from executor.access.audit_log import audited
from executor.broker.inbox import POISONED, RequestLease
from executor.broker.outage import is_outage, through_outage
from executor.domain.errors import BadInput, ExecutorError, Refused
from executor.ledger.replicas import confirmed
from workers.system import app, system


class ControlTask(Task):  # type: ignore[misc]
    """A request. If it is rejected, it gets no result, and is taken again once its lease has passed."""

    reject_on_worker_lost = True

    @property
    def lease(self) -> RequestLease:
        if lease := RequestLease.of(self.request):
            return lease
        raise ValueError(f"Send {self.name} to the queue {system.inbox.queue}.")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return through_outage(partial(self.run, *args, **kwargs), "The request")
        except ExecutorError as error:
            if is_outage(error):
                system.inbox.excuse(self.lease.id)
                raise Reject(str(error), requeue=True) from None
            if isinstance(error, BadInput | Refused):
                # A sender without Executor can catch this.
                raise ValueError(str(error)) from None
            raise


def control_task(name: str) -> Any:
    return app.task(
        name=name, base=ControlTask, bind=True, shared=False, trail=False, throws=(ValueError, ExecutorError)
    )


@contextmanager
def answering(task: ControlTask, action: str) -> Iterator[Act]:
    """Audits the request, and waits for Redis's replicas to have what it changed."""
    # One that has taken effect goes on to its true answer.
    if task.lease.poisoned and not system.inbox.applied(task.lease):
        raise Refused(POISONED)
    act = Act(
        f"celery:{task.request.origin}", EntryPoint.CELERY, action, details={"request": task.request.id}
    )
    with confirmed(system.connection), audited(system.audit, act):
        yield act
