"""Renews the keys of `renew` steps. The ledger says which are due, so any worker can do it."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from executor.domain.errors import ExecutorError
from executor.ledger.renewals import DueRenewal, Renewals
from executor.templates.secrets import Secrets

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_THREADS_A_CONNECTION = 4


# Given a plan's id and a renewal's terms, renews its keys for as long as the function returns True.
# Returns what is amiss, without naming a key.
Renew = Callable[[str, dict[str, Any], Callable[[], bool]], str | None]


class Renewing(threading.Thread):
    def __init__(self, renewals: Renewals, renew: Renew, secrets: Secrets) -> None:
        super().__init__(name="renewing", daemon=True)
        self._renewals, self._renew, self._secrets = renewals, renew, secrets
        self._stopping = threading.Event()
        # A server that hangs must not hold up the keys on another.
        self._pools: dict[str | None, ThreadPoolExecutor] = {}
        self._under_way: set[tuple[str, str]] = set()
        self._last_warning = ""

    def run(self) -> None:
        next_in: float | None = 0
        while not self._stopping.wait(_POLL_SECONDS if next_in is None else min(next_in, _POLL_SECONDS)):
            try:
                due, next_in = self._renewals.take()
                for renewal in due:
                    self._start(renewal)
            except Exception as error:  # The thread must outlive any fault; the next round may succeed.
                next_in = None
                self._warn(f"Keys are not being renewed: {error}")
        for pool in self._pools.values():
            pool.shutdown(cancel_futures=True)

    def stop(self) -> None:
        self._stopping.set()
        self.join()

    def _start(self, renewal: DueRenewal) -> None:
        if (renewal.task_id, renewal.step) not in self._under_way:
            self._under_way.add((renewal.task_id, renewal.step))
            if (connection := renewal.terms.get("connection")) not in self._pools:
                self._pools[connection] = ThreadPoolExecutor(_THREADS_A_CONNECTION, "renewing")
            self._pools[connection].submit(self._take_turn, renewal)

    def _take_turn(self, renewal: DueRenewal) -> None:
        try:
            terms = self._secrets.unseal(renewal.terms)
            amiss = self._renew(renewal.plan_id, terms, partial(self._renewals.stands, renewal))
            outcome = "missing" if amiss else "renewed"
        except Exception as error:  # One renewal's fault is no other's. Its message may name a key.
            amiss, outcome = f"it failed with {getattr(error, 'code', type(error).__name__)}", "failed"
            # Another worker may have the secret, the connection or the route that this one lacks.
            with suppress(ExecutorError):
                self._renewals.give_back(renewal)
        finally:
            self._under_way.remove((renewal.task_id, renewal.step))
        with suppress(ExecutorError):
            self._renewals.count(outcome)
        if amiss:
            self._warn(f"A renew step of Task {renewal.task_id}: {amiss}")

    def _warn(self, message: str) -> None:
        if message != self._last_warning:
            self._last_warning = message
            log.warning("%s", message)
