"""What the Celery tasks on the control queue share: their base class, and the actor that they act as."""

from dataclasses import replace
from functools import partial
from typing import Any

from celery import Task
from celery.exceptions import Reject

from executor.access.audit import Act, EntryPoint
from executor.access.finder import Finder
from executor.broker.inbox import POISONED, RequestLease
from executor.broker.outage import is_outage, through_outage
from executor.client.actor import Actor
from executor.domain.errors import BadInput, ExecutorError, Refused
from executor.domain.trace import Trace
from executor.engine.submit import Submitter
from executor.ledger.plan_record import CeleryRequest
from workers.system import app, lazy, system


class ControlTask(Task):  # type: ignore[misc]
    """The task of a request. A rejected request gets no result, and is taken again once its lease expires."""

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
                # A sender that has not installed Executor can still catch a ValueError.
                raise ValueError(str(error)) from None
            raise


def control_task(name: str) -> Any:
    return app.task(
        name=name, base=ControlTask, bind=True, shared=False, trail=False, throws=(ValueError, ExecutorError)
    )


class RequestActor(Actor):
    """The sender of one request. Whoever can send to the broker has full access, so it has no limits."""

    def __init__(self, task: ControlTask, trace: Trace | None = None) -> None:
        super().__init__(lazy, EntryPoint.CELERY)
        self.lease, self._request, self._trace = task.lease, task.request, trace

    @property
    def by(self) -> str:
        return f"celery:{self._request.origin}"

    @property
    def finder(self) -> Finder:
        """A finder whose engine saves each schedule at most once, however often the request is tried."""
        schedules = system.schedules.for_request(self.lease.id, self.lease.applied)
        return Finder(replace(system.engine, schedules=schedules), self.permissions, system.memo)

    def _new_act(self, action: str, target: object, details: dict[str, object]) -> Act:
        return super()._new_act(action, target, {"request": self._request.id, **details})

    def _submitter(self, name: str | None) -> Submitter:
        request = CeleryRequest(self.lease.id, self.lease.applied)
        return Submitter(self.by, "celery" if name is None else name, self._trace, request)


def actor_of(task: ControlTask, trace: Trace | None = None) -> RequestActor:
    """Returns the actor of the request that `task` is running. Refuses one that keeps losing its worker."""
    # A request that has already taken effect is never refused, because it must get its true answer.
    if task.lease.poisoned and not system.inbox.applied(task.lease):
        raise Refused(POISONED)
    return RequestActor(task, trace)
