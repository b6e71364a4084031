"""Asks the sentinels which server is the primary.

Leases and waits run on the primary's clock. A failover therefore shifts them by the difference between the
clocks of the old and the new primary.
"""

import os
import threading
import time
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from executor.net.sentinel.url import Address, SentinelUrl, shown

_POLL_SECONDS = 0.25
_REPLY_SECONDS = 1
# A sentinel that fails is skipped for this many times as long as the failed call took. A silent sentinel then
# delays few calls.
_BACK_OFF_FACTOR = 20


class UnknownPrimary(redis.ConnectionError):
    """The sentinels answer, but they watch no primary of that name."""


@dataclass(frozen=True)
class Primary:
    """The primary as one sentinel sees it. Each failover raises `epoch`."""

    epoch: int
    address: Address
    # The number of replicas that are up and linked to the primary.
    replicas: int = field(compare=False)
    down_after: float = field(compare=False)


class Sentinel:
    def __init__(self, address: Address, url: SentinelUrl) -> None:
        self.address, self.skipped_until, self._name = address, 0.0, url.name
        self._client: Any = redis.Redis(
            *address,
            socket_connect_timeout=_REPLY_SECONDS,
            socket_timeout=_REPLY_SECONDS,
            retry=Retry(NoBackoff(), 0),
            max_connections=10_000,
            protocol=2,
            decode_responses=True,
            **url.sentinel_options,
        )

    def ask(self) -> Primary | redis.RedisError:
        started = time.monotonic()
        try:
            return self._read()
        except redis.RedisError as error:
            self.skipped_until = started + (time.monotonic() - started) * _BACK_OFF_FACTOR
            if isinstance(error, redis.AuthenticationError):
                return redis.ConnectionError(
                    "its password is missing or wrong; add ?sentinel_password= to the URL"
                )
            return error

    def lack_of_quorum(self) -> str | None:
        """Says why the sentinels could not agree on a failover, or returns None if they could.

        It counts the votes itself, because the user that Redis's documentation suggests for clients may not
        run CKQUORUM.
        """
        try:
            quorum = int(_fields(self._client.execute_command("SENTINEL", "MASTER", self._name))["quorum"])
            others = self._client.execute_command("SENTINEL", "SENTINELS", self._name)
        except redis.RedisError as error:
            return str(error)
        usable = 1 + sum("s_down" not in _fields(other)["flags"] for other in others)
        # The quorum declares the primary down, and a majority elects the sentinel that replaces it.
        needed = max(quorum, (len(others) + 1) // 2 + 1)
        return None if usable >= needed else f"{usable} of the sentinels can vote, and {needed} are needed"

    def _read(self) -> Primary:
        with self._client.pipeline(transaction=False) as pipe:
            # During a failover, only GET-MASTER-ADDR-BY-NAME gives the new address.
            for question in ("MASTER", "GET-MASTER-ADDR-BY-NAME", "REPLICAS"):
                pipe.execute_command("SENTINEL", question, self._name)
            answers = primary, address, replicas = pipe.execute(raise_on_error=False)
        if address is None:
            raise UnknownPrimary(f"it watches no primary named {self._name!r}")
        if error := next((answer for answer in answers if isinstance(answer, redis.RedisError)), None):
            raise redis.ResponseError("it is not a sentinel") if "unknown command" in str(error) else error
        state = _fields(primary)
        linked = sum(map(_is_linked, map(_fields, replicas)))
        down_after = int(state["down-after-milliseconds"]) / 1000
        return Primary(int(state["config-epoch"]), (address[0], int(address[1])), linked, down_after)


def _fields(flat: list[str]) -> dict[str, str]:
    return dict(zip(flat[::2], flat[1::2], strict=True))


def _is_linked(replica: dict[str, str]) -> bool:
    is_up = "s_down" not in replica["flags"]
    return is_up and replica["role-reported"] == "slave" and replica["master-link-status"] == "ok"


class Watch:
    """What one process knows of the primary. It has no thread: a caller that finds it stale refreshes it."""

    def __init__(self, url: SentinelUrl) -> None:
        self.sentinels = [Sentinel(address, url) for address in url.hosts]
        self._known: Primary | None = None
        self._next_poll, self._doubted = 0.0, False
        self._deciding = threading.Lock()

    def primary(self) -> Primary:
        """Returns the current primary. While no sentinel answers, returns the last one that was known."""
        if self._known is None or time.monotonic() >= self._next_poll:
            # This is set before the poll, so that other threads use the known primary meanwhile.
            self._next_poll = time.monotonic() + _POLL_SECONDS
            return self._poll()
        return self._known

    def doubt(self) -> None:
        """Notes that the primary has failed, so that the next poll accepts even an older epoch."""
        self._doubted = True

    def _poll(self) -> Primary:
        before = self._known
        doubted, self._doubted = self._doubted or before is None, False
        answers = {
            sentinel: sentinel.ask()
            for sentinel in self.sentinels
            if sentinel.skipped_until <= time.monotonic()
        }
        epoch = before.epoch if before else 0
        up_to_date = any(isinstance(answer, Primary) and answer.epoch >= epoch for answer in answers.values())
        if doubted and not up_to_date:
            answers |= {sentinel: sentinel.ask() for sentinel in self.sentinels if sentinel not in answers}
        seen = [answer for answer in answers.values() if isinstance(answer, Primary)]
        newest = max(seen, key=lambda primary: (primary.epoch, primary.replicas), default=None)
        with self._deciding:
            # Another thread may have learned of a failover meanwhile. The new primary is not in doubt.
            known, doubted = self._known, doubted and self._known == before
            # A lower epoch is normally ignored, because a sentinel that is cut off still names the old
            # primary. It is accepted when in doubt, because newly deployed sentinels count from 0.
            if newest and (doubted or known is None or newest.epoch >= known.epoch):
                known = self._known = newest
        if known:
            return known
        faults = "; ".join(
            f"{shown(sentinel.address)}: {str(why).rstrip('.')}" for sentinel, why in answers.items()
        )
        unknown = any(isinstance(answer, UnknownPrimary) for answer in answers.values())
        raise (UnknownPrimary if unknown else redis.ConnectionError)(
            f"no sentinel names a primary ({faults})."
        )


def watch_of(url: SentinelUrl) -> Watch:
    return _watch(url, os.getpid())


@cache
def _watch(url: SentinelUrl, process: int) -> Watch:
    return Watch(url)
