"""Celery's Redis result store, for senders that never wait for what they send."""

from typing import Any

from celery import states
from celery.backends.redis import RedisBackend


class Backend(RedisBackend):  # type: ignore[misc]
    """Stock Celery subscribes to each result as its task is sent. This subscribes only on `get()`."""

    def on_task_call(self, producer: Any, task_id: str) -> None:
        pass

    def add_pending_result(self, result: Any, weak: bool = False, start_drainer: bool = True) -> Any:
        # A group adds its members weakly.
        return result if weak else super().add_pending_result(result, weak, start_drainer)

    def _store_result(
        self,
        task_id: str,
        result: Any,
        state: str,
        traceback: Any = None,
        request: Any = None,
        **options: Any,
    ) -> Any:
        if state != states.SUCCESS:
            return super()._store_result(task_id, result, state, traceback, request, **options)
        # Stock Celery first reads the old result so as not to overwrite a success. Another success may.
        meta = self._get_result_meta(result=result, state=state, traceback=traceback, request=request)
        self.set(self.get_key_for_task(task_id), self.encode({**meta, "task_id": task_id}))
        return result
