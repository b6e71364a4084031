"""The systems that steps act on."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import redis
from pydantic import AfterValidator, PrivateAttr, ValidationInfo
from redis import Redis
from redis.exceptions import AskError, ClusterCrossSlotError, ClusterDownError

from executor.broker.user_tasks import UserTasks
from executor.databases.pool import Pool
from executor.domain import limits
from executor.domain.outcomes import StepError
from executor.domain.superseding import Subject
from executor.domain.values import Name, Text, nearest
from executor.net.http.client import HttpClient
from executor.net.redis_errors import is_transient
from executor.settings.commands import CommandSettings
from executor.settings.databases import DatabaseSettings, Dialect
from executor.steps.base import BaseStep, Reading
from executor.steps.custom.call import Call, Callbacks, Ending
from executor.steps.discovery.service import Service
from executor.steps.pipeline import SharedPipeline
from executor.steps.sizes import check_size

# A cluster gives these errors for keys that are in several slots, on another node, or on no node.
_CLUSTER_ERRORS = (ClusterCrossSlotError, AskError, ClusterDownError)


@dataclass(frozen=True)
class Targets:
    namespace: str
    # Keys with these prefixes belong to Executor or to Celery.
    reserved_prefixes: tuple[str, ...]
    # Each connects only when a step runs, so checking a plan needs no Redis. None is the ledger's Redis.
    connections: Mapping[str | None, Callable[[], Redis]]
    http: HttpClient
    services: Mapping[str, Service]
    tasks: Callable[[], UserTasks]
    # The URL of the Redis to which `tasks` are sent, without its password, for messages.
    broker_address: str
    allowed_tasks: Sequence[str] | None
    # Whether some plan has written a secret to any of these keys and fields.
    has_held_secret: Callable[[Sequence[Subject]], bool]
    commands: Mapping[str, CommandSettings]
    # Whether a plan may run programs beyond `commands`. On a worker, the plan needs a `folder` too.
    any_program: bool
    databases: Mapping[str, DatabaseSettings]
    pool: Callable[[], Pool]
    # Gives None for a database of which neither these settings nor the workers tell.
    dialect_of: Callable[[str], Dialect | None]
    # Raises ValueError for the name of a service, a database or the like that the workers are known to lack.
    check_name: Callable[[str, str], None] = lambda kind, name: None
    # Says why the results of a Celery app cannot be read, if that is known of it.
    app_lacks_results: Callable[[str], str | None] = lambda name: None
    # Whether a connection is known to lead to a Redis Cluster.
    is_cluster: Callable[[str], bool] = lambda name: False
    # Calls a user's code in a step process. Without it, that code runs in this process.
    isolated: Callable[[Call, Callbacks], Ending] | None = None

    @cached_property
    def pipelines(self) -> Mapping[str | None, SharedPipeline]:
        """A pipeline for each connection. Use one inside `redis`, which translates its errors."""
        return {name: SharedPipeline(client) for name, client in self.connections.items()}

    @contextmanager
    def redis(self, connection: str | None) -> Iterator[Any]:
        if connection not in self.connections:
            raise unknown("connection", str(connection), list(filter(None, self.connections)))
        try:
            yield self.connections[connection]()
        except redis.RedisError as error:
            if is_transient(error):
                raise StepError(f"Redis: {error}", transient=True, code="REDIS_UNAVAILABLE") from error
            message = cluster_refusal(connection) if isinstance(error, _CLUSTER_ERRORS) else f"Redis: {error}"
            raise StepError(message, code="REDIS_ERROR") from error

    def service(self, name: str) -> Service:
        if name not in self.services:
            raise unknown("service", name, list(self.services))
        return self.services[name]

    def read(self, readings: Sequence[Reading]) -> list[str | None]:
        """Runs the readings for a diff. Each answer is spelt as a step would write that value."""
        found: dict[Reading, str | None] = {}
        for connection in {reading.connection for reading in readings}:
            own = [reading for reading in readings if reading.connection == connection]
            with self.redis(connection) as client, client.pipeline(transaction=False) as pipe:
                for reading in own:
                    pipe.execute_command(*reading.command)
                found |= zip(own, map(_as_value, pipe.execute(raise_on_error=False)), strict=True)
        return [found[reading] for reading in readings]


def located(name: str, connection: str | None) -> str:
    """Returns a key or a channel as a diff shows it, with its connection."""
    return name if connection is None else f"(on {connection}) {name}"


def cluster_refusal(connection: str | None) -> str:
    return (
        f"the connection '{connection}' is a Redis Cluster, where Executor cannot make a write safe to "
        "repeat; only `publish` can use it, so give a plain or Sentinel primary, or write in a custom step"
    )


def unknown(kind: str, name: str, names: Collection[str]) -> StepError:
    message = f"the settings here have no {kind} '{name}'; {nearest(name, names)}"
    return StepError(message, code=f"UNKNOWN_{kind.upper()}")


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


def known(kind: str) -> AfterValidator:
    """Returns the validator of a field that names an entry of the workers' settings."""

    def check(name: str, info: ValidationInfo) -> str:
        if info.context:
            info.context.check_name(kind, name)
        return name

    return AfterValidator(check)


def _not_a_cluster(name: str, info: ValidationInfo) -> str:
    if info.context and info.context.is_cluster(name):
        raise ValueError(cluster_refusal(name))
    return name


def _not_reserved(key: str, info: ValidationInfo) -> str:
    if not key:
        raise ValueError("must not be empty")
    check_size("", limits.KEY_BYTES, key)
    if info.context and key.startswith(info.context.reserved_prefixes):
        raise ValueError(f"{key!r} is among Executor's own keys")
    return key


ChannelConnectionName = Annotated[Name, known("connection")]
# A step that uses keys cannot work on a cluster. One that only publishes can.
ConnectionName = Annotated[ChannelConnectionName, AfterValidator(_not_a_cluster)]
ServiceName = Annotated[Name, known("service")]
Key = Annotated[Text, AfterValidator(_not_reserved)]


class TargetStep(BaseStep):
    """A step that acts on an outside system, which it reaches through `_targets`."""

    _targets: Targets = PrivateAttr()

    def model_post_init(self, context: Any, /) -> None:
        self._targets = context
