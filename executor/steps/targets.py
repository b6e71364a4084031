"""The systems that steps act on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import redis
import urllib3
from pydantic import PrivateAttr

from executor.application.step import Step, StepError
from executor.steps.pool import http_pool

_TRANSIENT = (
    redis.ConnectionError,
    redis.TimeoutError,
    redis.ReadOnlyError,
    redis.OutOfMemoryError,
)


@dataclass(frozen=True)
class Targets:
    namespace: str
    # Keys that begin so belong to Executor or to Celery.
    reserved_prefixes: tuple[str, ...]
    # Called only when a step runs: checking a plan needs no Redis.
    connect: Callable[[], redis.Redis]
    http: urllib3.PoolManager = field(default_factory=http_pool)

    @contextmanager
    def redis(self) -> Iterator[Any]:
        try:
            yield self.connect()
        except _TRANSIENT as error:
            raise StepError(f"Redis: {error}", transient=True, code="REDIS_UNAVAILABLE") from error
        except redis.RedisError as error:
            raise StepError(f"Redis: {error}", code="REDIS_ERROR") from error


class TargetStep(Step):
    _targets: Targets = PrivateAttr()

    def model_post_init(self, context: Any, /) -> None:
        self._targets = context
