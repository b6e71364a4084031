"""The connection to the ledger's Redis, its keys and its scripts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from operator import gt, lt
from typing import Any, TypeVar

import redis
from pydantic_core import to_json
from redis import RedisError

from executor.domain import limits
from executor.domain.errors import ExecutorError
from executor.domain.events import Millis
from executor.ledger.celery_results import stage_result_seconds
from executor.ledger.errors import FAILURES, translate
from executor.ledger.scripts import Scripts
from executor.net.redis_errors import passing_code
from executor.net.redis_url import connect, without_password
from executor.settings import Settings

# A score and an id in a sorted set. A listing can go on from one.
IndexEntry = tuple[float, str]


T = TypeVar("T")

# A message counts as lost if its queue is empty, and nobody has claimed it this long after it was sent.
_IN_TRANSIT_SECONDS = 5
_PAGE = 200
_CHUNK_BYTES = 256 * limits.KIB


def millis(seconds: float) -> int:
    return round(seconds * 1000)


def script_input(**input: Any) -> bytes:
    # Lua has no nil in a table, so what is None is left out.
    return to_json({key: value for key, value in input.items() if value is not None})


def time_of(entry_id: str) -> Millis:
    """Returns the time at which Redis wrote a stream entry. The entry's id begins with it."""
    return int(entry_id.partition("-")[0])


def chunks(items: Iterable[T], size: int = 200) -> Iterator[list[T]]:
    rest = iter(items)
    while chunk := list(islice(rest, size)):
        yield chunk


def chunks_by_size(items: Iterable[T], most: int, size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Yields chunks of up to `most` items. Large items make shorter chunks, so that scripts stay brief."""
    chunk, size = [], 0
    for item in items:
        chunk.append(item)
        size += size_of(item)
        if len(chunk) == most or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


class Connection:
    def __init__(
        self,
        url: str,
        settings: Settings,
        *,
        has_info: bool = True,
        prepare: Callable[[], None] | None = None,
        diagnose: Callable[[], ExecutorError | None] = lambda: None,
    ) -> None:
        """`prepare` is called before each use, until it has once returned.

        `diagnose` is called when Redis is down, and returns the cause if it knows one.
        """
        self._prepare = prepare
        self.namespace, self.has_info = settings.namespace, has_info
        self.address = without_password(url)
        self._diagnose = diagnose
        self._client = connect(url, decode_responses=True)
        self.database = int(self._client.get_connection_kwargs().get("db", 0))
        self._scripts = Scripts(self._client.connection_pool)
        # A lock must not expire while its Task's lease is valid.
        lock_ttl = max(settings.lock_ttl, settings.lease_seconds)
        self._config = to_json(
            {
                "namespace": settings.namespace,
                "lease": millis(settings.lease_seconds),
                "in_transit": millis(min(settings.lease_seconds, _IN_TRANSIT_SECONDS)),
                "heartbeat": millis(min(settings.heartbeat_seconds, lock_ttl / 3)),
                "lock_ttl": millis(lock_ttl),
                "checkpoint_ttl": millis(settings.checkpoint_ttl),
                "projection_ttl": millis(settings.projection_ttl),
                "result_ttl": millis(stage_result_seconds(settings)),
                "feed_length": settings.feed_length,
            }
        )

    def key(self, *parts: str) -> str:
        """Returns a key. Text from users must be the last part, so that it cannot name another kind."""
        return ":".join((self.namespace, *parts))

    @contextmanager
    def redis(self) -> Iterator[Any]:
        """Yields the client, and translates its errors into Executor's."""
        self._get_ready()
        try:
            yield self._client
        except FAILURES as error:
            raise self._translate(error) from error

    def run(self, name: str, /, *raw: Any, **input: Any) -> Any:
        """Runs a script. It reads the keywords as `input`, and `raw` from ARGV[3] on."""
        self._get_ready()
        try:
            return self._scripts.run(name, self._config, script_input(**input), *raw)
        except FAILURES as error:
            raise self._translate(error, name) from error

    def pipeline(self, commands: Sequence[tuple[str, ...]]) -> list[Any]:
        """Returns the commands' replies as Redis gives them. This is faster than the client's pipeline."""
        self._get_ready()
        try:
            replies = list(self._scripts.pipeline(commands))
            for reply in replies:
                if isinstance(reply, Exception):
                    raise reply
            return replies
        except FAILURES as error:
            raise self._translate(error) from error

    def run_batch(self, name: str, items: Sequence[Sequence[bytes | str]]) -> list[Any]:
        """Runs a script that uses lib/batch.lua. The answer of an item that has failed is its error."""
        answers = self.run(name, *chain.from_iterable(items))
        if answers[0][0] == "failed" and passing_code(redis.ResponseError(answers[0][1])):
            # Alone, the item fails the whole script. Only then does the connection leave a former primary.
            answers[0] = self.run(name, *items[0])[0]
        return [self._error_of(answer[1], name) if answer[0] == "failed" else answer for answer in answers]

    def walk(
        self, zset: str, after: IndexEntry | None = None, *, descending: bool = True
    ) -> Iterator[IndexEntry]:
        """Yields a sorted set's entries. It pages by score, so a change meanwhile shifts no other entry."""
        first, last, follows = ("+inf", "-inf", lt) if descending else ("-inf", "+inf", gt)
        size = _PAGE
        while True:
            with self.redis() as client:
                read = client.zrevrangebyscore if descending else client.zrangebyscore
                page = read(zset, after[0] if after else first, last, 0, size, True)
            entries = [(score, id) for id, score in page if not after or follows((score, id), after)]
            yield from entries
            if len(page) < size:
                return
            after = entries[-1] if entries else after
            # More entries than fit on a page may have one score. Then only a larger page gets past them.
            size = size * 2 if len(entries) < size // 2 else _PAGE

    def now(self) -> Millis:
        with self.redis() as client:
            seconds, microseconds = client.time()
        return int(seconds * 1000 + microseconds // 1000)

    def close(self) -> None:
        self._scripts.close()
        self._client.close()

    def _get_ready(self) -> None:
        if prepare := self._prepare:
            prepare()
            self._prepare = None

    def _error_of(self, message: str, script: str) -> ExecutorError:
        error = self._translate(cause := redis.ResponseError(message), script)
        error.__cause__ = cause
        return error

    def _translate(self, error: RedisError, script: str | None = None) -> ExecutorError:
        is_down = type(error) is redis.ConnectionError
        if is_down and (fault := self._diagnose()):
            return fault
        return translate(error, self.address, script)
