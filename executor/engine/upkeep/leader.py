"""Chooses one worker to run a service, by a short lease at the key `leader:SERVICE`.

A leader only saves work: every service is safe when two workers run it. So a worker that is in doubt runs it.
For the same reason plain commands are enough. A race between two of them can extend or delete another
worker's lease, which costs one more election.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from secrets import token_hex
from typing import TypeVar

from executor.domain.errors import ExecutorError
from executor.ledger.connection import Connection, millis

T = TypeVar("T")

# The leader renews its lease, and the others try to take it, at most this often.
_SHORTEST_CHECK_SECONDS = 2.0
_CHECKS_PER_LEASE = 3


class LeaderLease:
    """One worker's part in the election for one service.

    The service's own rounds renew the lease. So a leader loses it if it dies, and also if that service hangs.
    """

    def __init__(self, connection: Connection, service_name: str, interval: float) -> None:
        self._connection, self._key = connection, connection.key("leader", service_name)
        self._token = token_hex(8)
        self._check_seconds = max(interval, _SHORTEST_CHECK_SECONDS)
        self._checked_at, self._leads = -math.inf, False
        self._last_round_failed = False

    def run_if_leader(self, work: Callable[[], T]) -> T | None:
        """Runs one round, unless another worker holds the lease.

        A worker whose round fails may lack a right, or be of an older release. It gives the lease up for the
        others, and keeps trying without it until a round succeeds.
        """
        if not self._last_round_failed and not self._is_leader():
            return None
        try:
            result = work()
        except Exception:
            self._last_round_failed = True
            self.release()
            raise
        self._last_round_failed = False
        return result

    def release(self) -> None:
        """Gives the lease up, so that the next leader need not wait for it to expire."""
        if not self._leads:
            return
        self._checked_at, self._leads = -math.inf, False
        with suppress(ExecutorError), self._connection.redis() as client:
            if client.get(self._key) == self._token:
                client.delete(self._key)

    def _is_leader(self) -> bool:
        if time.monotonic() - self._checked_at >= self._check_seconds:
            self._checked_at = time.monotonic()
            try:
                self._leads = self._take_or_renew()
            except ExecutorError:
                # Redis may be full, and then only sweeping makes room. Or it may deny this user the key.
                self._leads = True
        return self._leads

    def _take_or_renew(self) -> bool:
        ttl = millis(self._check_seconds * _CHECKS_PER_LEASE)
        with self._connection.redis() as client:
            holder = client.get(self._key)
            if holder is None:
                return bool(client.set(self._key, self._token, nx=True, px=ttl))
            return holder == self._token and bool(client.pexpire(self._key, ttl))
