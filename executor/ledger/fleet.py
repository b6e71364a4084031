"""Reads the totals and quotas of all plans together, and stores events that belong to no plan."""

import hashlib
from collections.abc import Sequence
from secrets import token_hex

import redis

from executor.domain.events import Event
from executor.domain.quota import Memory, Quota
from executor.ledger.codec import DATA, EVENTS
from executor.ledger.connection import Connection
from executor.telemetry.metrics import Measures

# Workers register their quotas every ten seconds, so one this old belongs to no running worker.
_QUOTA_MILLIS = 30_000


def attempt_key(attempt: str) -> str:
    return hashlib.sha256(attempt.encode()).hexdigest()[:32]


class Fleet:
    def __init__(self, connection: Connection, quota: Quota) -> None:
        self._connection, self._key, self._quota = connection, connection.key, quota

    def register_quota(self) -> None:
        """Registers this worker's quota, and drops stale ones. While no worker runs, the last ones apply."""
        now, own = self._connection.now(), DATA.encode(self._quota.model_dump(exclude_none=True))
        with self._connection.redis() as client:
            client.zadd(self._key("quotas"), {own: now})
            client.zremrangebyscore(self._key("quotas"), "-inf", now - _QUOTA_MILLIS)

    def quotas(self) -> list[Quota]:
        """Returns this process's quota and those of the workers."""
        with self._connection.redis() as client:
            theirs = client.zrange(self._key("quotas"), 0, -1)
        return [self._quota, *(Quota.model_validate(DATA.decode(text)) for text in theirs)]

    def memory(self) -> Memory | None:
        return memory_of(self._connection)

    def unfinished(self, sums: Sequence[str]) -> dict[str, int]:
        with self._connection.redis() as client:
            found = client.hmget(self._key("unfinished"), sums) if sums else []
        return {name: int(number or 0) for name, number in zip(sums, found, strict=True)}

    def active(self, limit: int | None = None) -> list[str]:
        """Returns the ids of the plans that have not ended. With `limit`, it returns a random sample."""
        with self._connection.redis() as client:
            if limit is None:
                return sorted(set(client.sscan_iter(self._key("active"), count=1000)))
            return list(client.srandmember(self._key("active"), limit))

    def ended(self) -> dict[str, int]:
        """Returns the totals of ended plans as `plans:STATUS`, and of their Tasks as `tasks:STATUS`."""
        return self._numbers("census")

    def measures(self) -> Measures:
        return Measures(self._numbers("metrics"))

    def refusals(self, attempt: str) -> list[dict[str, object]]:
        with self._connection.redis() as client:
            return [
                DATA.decode(text) for text in client.lrange(self._key("refused", attempt_key(attempt)), 0, -1)
            ]

    def notify(
        self, event: Event, trace_id: str = "", measures: Measures | None = None, refused: str | None = None
    ) -> None:
        """Puts an event on the feed. With `refused`, it is also added to that attempt's `refusals`."""
        summary = {
            "at": event.at,
            **{name: event.data.get(name) for name in ("code", "reason", "retry_after")},
        }
        self._connection.run(
            "ledger/upkeep/notify",
            notice={"id": token_hex(8), "events": EVENTS.encode([event]), "trace": trace_id or token_hex(16)},
            measures=measures,
            refused=refused and {"key": attempt_key(refused), "value": DATA.encode(summary)},
        )

    def _numbers(self, name: str) -> dict[str, int]:
        with self._connection.redis() as client:
            return {field: int(number) for field, number in client.hgetall(self._key(name)).items()}


def memory_of(connection: Connection) -> Memory | None:
    """Returns None if Redis has no memory limit, or does not report it."""
    if not connection.has_info:
        return None
    with connection.redis() as client:
        try:
            info = client.info("memory")
        except redis.ResponseError:  # A managed server may forbid it.
            return None
    used = info.get("used_memory", 0) - info.get("mem_not_counted_for_evict", 0)
    return Memory(used, info["maxmemory"]) if info.get("maxmemory") else None
