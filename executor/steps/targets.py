"""The systems that steps act on."""

from collections.abc import Callable, Iterator, Sequence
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


def read_values(client: Any, commands: Sequence[tuple[str, ...]]) -> list[str | None]:
    """The answers to the commands of previews, in the form of the values that steps write."""
    with client.pipeline(transaction=False) as pipe:
        for command in commands:
            pipe.execute_command(*command)
        return [_as_value(answer) for answer in pipe.execute(raise_on_error=False)]


def _as_value(answer: object) -> str | None:
    match answer:
        case bytes():
            return answer.decode(errors="backslashreplace")
        case float():
            return repr(answer)
        case Exception() if "WRONGTYPE" in str(answer):
            return "(a key of another type)"
        case Exception():
            raise answer
    return "1" if answer else None


class TargetStep(Step):
    _targets: Targets = PrivateAttr()

    def model_post_init(self, context: Any, /) -> None:
        self._targets = context
