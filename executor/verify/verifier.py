"""The service that verifies tenants. It has its own threads, so no stage or undo waits for it."""

import logging
import threading
import time
from collections.abc import Callable, Collection

from executor.domain.errors import ExecutorError, Unreachable
from executor.domain.outcomes import Crash, Terminated
from executor.engine.upkeep.faults import FaultLog
from executor.engine.upkeep.service import Service
from executor.ledger.claims import LeaseLost
from executor.verify.store import Taken, Verifications
from executor.verify.tenant import TenantVerifier
from executor.verify.views import Finding, VerifyResult

log = logging.getLogger(__name__)

MOST_THREADS = 32
_POLL_SECONDS = 0.25
_RENEW_SECONDS = 0.25
_MOST_LOSSES = 3


class Verifier:
    """`queue_names` and `capacity` are functions, because a worker's can change."""

    def __init__(
        self,
        store: Verifications,
        tenants: TenantVerifier,
        queue_names: Callable[[], Collection[str]],
        capacity: Callable[[], int],
    ) -> None:
        self._store, self._tenants, self._queue_names, self._capacity = store, tenants, queue_names, capacity
        self._running: set[Taken] = set()
        self._has_room = threading.Event()
        self._renewed_at, self._rounds = 0.0, 0
        self._faults = FaultLog("Storing what a verification found")

    def service(self) -> Service:
        return Service("verifier", _POLL_SECONDS, self._round, self._hand_back, has_own_connections=True)

    def _round(self) -> float | None:
        self._has_room.clear()
        if self._running and time.monotonic() - self._renewed_at > _RENEW_SECONDS:
            self._store.renew(list(self._running.copy()))
            self._renewed_at = time.monotonic()
        next_in = self._take()
        if not self._running:
            return 0 if self._has_room.is_set() else next_in
        self._has_room.wait(min(next_in or _POLL_SECONDS, _POLL_SECONDS))
        return 0

    def _take(self) -> float | None:
        """Starts a thread for each tenant that it gets. Returns the seconds until a rate allows more."""
        names, waits = sorted(self._queue_names()), []
        # The queues take turns at going first.
        self._rounds += 1
        for offset in range(len(names)):
            if (room := min(self._capacity(), MOST_THREADS) - len(self._running)) <= 0:
                break
            asked_at = time.monotonic()
            leased, wait = self._store.take(names[(self._rounds + offset) % len(names)], room)
            waits += [] if wait is None else [wait]
            for taken in leased:
                self._running.add(taken)
                threading.Thread(
                    target=self._work, args=(taken, asked_at), name="verify", daemon=True
                ).start()
        return min(waits, default=None)

    def _work(self, taken: Taken, asked_at: float) -> None:
        try:
            finding = self._find(taken, asked_at)
            self._faults.attempt(lambda: self._store.finish(taken, finding))
        finally:
            self._running.discard(taken)
            self._has_room.set()

    def _find(self, taken: Taken, asked_at: float) -> Finding | None:
        """Returns None if the tenant is to be tried again, by any worker."""
        if taken.losses >= _MOST_LOSSES:
            return Finding(VerifyResult.UNKNOWN, f"its verification was interrupted {taken.losses} times")
        try:
            return self._tenants.verify(taken, asked_at)
        except (LeaseLost, Terminated, Unreachable):
            return None
        except ExecutorError as error:
            return Finding(VerifyResult.UNKNOWN, f"its records cannot be read ({type(error).__name__})")
        except Exception as error:
            # The message is left out, because it may quote a journalled value.
            crash = Crash.of(error)
            log.warning("Verifying %s failed with %s:\n%s", taken.lease.task_id, crash.name, crash.frames)
            return Finding(VerifyResult.UNKNOWN, f"it could not be verified ({crash.name})")

    def _hand_back(self) -> None:
        if running := list(self._running.copy()):
            self._store.renew(running, hand_back=True)
