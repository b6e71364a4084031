"""Celery's Redis result store, for senders that never wait for what they send."""

from typing import Any

from celery.backends.redis import RedisBackend


class Backend(RedisBackend):  # type: ignore[misc]
    """Stock Celery subscribes to each result as its task is sent. This subscribes only on `get()`."""

    def on_task_call(self, producer: Any, task_id: str) -> None:
        pass

    def add_pending_result(self, result: Any, weak: bool = False, start_drainer: bool = True) -> Any:
        # A group adds its members weakly.
        return result if weak else super().add_pending_result(result, weak, start_drainer)
