"""Celery's Redis result store, for senders that never wait for what they send."""

import logging
from functools import partial
from typing import Any

import redis
from celery import states
from celery.backends.redis import RedisBackend
from celery.contrib.abortable import ABORTED

from executor.broker.inbox import RequestLease
from executor.broker.outage import is_outage, through_outage
from executor.broker.transport import url_in
from executor.domain.errors import ExecutorError, Refused
from executor.ledger.celery_names import stage_message_of
from executor.net.redis_url import connect

log = logging.getLogger(__name__)


class Backend(RedisBackend):  # type: ignore[misc]
    """Subscribes to a result only on `get()`. Stock Celery subscribes whenever it sends a task."""

    def _create_client(self, **params: Any) -> Any:
        return connect(url_in(self.app.conf.broker_transport_options))

    def on_task_call(self, producer: Any, task_id: str) -> None:
        pass

    def add_pending_result(self, result: Any, weak: bool = False, start_drainer: bool = True) -> Any:
        # Only a group adds results weakly, as it sends its members. Nobody waits for those.
        return result if weak else super().add_pending_result(result, weak, start_drainer)

    def store_result(
        self,
        task_id: str,
        result: Any,
        state: str,
        traceback: Any = None,
        request: Any = None,
        **options: Any,
    ) -> Any:
        if state == ABORTED and stage_message_of(task_id):
            # Flower's abort would only overwrite the result, and the stage would go on.
            raise Refused("A stage cannot be aborted. Revoke it, which cancels its Task.")
        # No error may leave the block below. The threads pool would never acknowledge the message, and would
        # have one thread less from then on.
        lease = RequestLease.of(request)
        try:
            if not lease:
                return super().store_result(task_id, result, state, traceback, request, **options)
            if is_outage(result):
                self.app.inbox.excuse(lease.id)
            elif state in states.READY_STATES:
                self.answer(lease, str(task_id), result, state, traceback, request)
        except (redis.RedisError, ExecutorError) as error:
            log.warning("The result of %s was not stored: %s", task_id, error)
            if lease and is_outage(error):
                self.app.inbox.excuse(lease.id)
        return result

    def answer(
        self,
        lease: RequestLease,
        task_id: str,
        result: Any,
        state: str,
        traceback: Any = None,
        request: Any = None,
    ) -> None:
        """Stores a request's result and forgets the request, in one step. Until then it can be retried."""
        meta = self._get_result_meta(self.encode_result(result, state), state, traceback, request)
        encoded = self.encode({**meta, "task_id": task_id})
        store = partial(self.app.inbox.answer, lease, task_id, encoded, succeeded=state == states.SUCCESS)
        # Outside a task, this runs on the worker's event loop, which must not wait for an outage to end.
        plan_id = through_outage(store, "The answer") if self.app.current_worker_task else store()
        if plan_id:
            # The request has made a plan, so it has succeeded, whatever went wrong afterwards.
            self.answer(lease, task_id, plan_id, states.SUCCESS, request=request)
