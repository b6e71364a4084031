"""Renews the keys of `renew` steps. The ledger says which are due, so any worker can do it."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from executor.domain.errors import ExecutorError
from executor.engine.upkeep.service import Service
from executor.ledger.renewals import DueRenewal, Renewals
from executor.templates.secrets import Secrets

log = logging.getLogger(__name__)

_THREADS_PER_CONNECTION = 4

# Takes a plan's id, a renewal's terms, and a function that tells whether the renewal is still wanted.
# Renews the keys, and returns what was wrong with them, if anything. That text names no key.
Renew = Callable[[str, dict[str, Any], Callable[[], bool]], str | None]


class KeyRenewer:
    def __init__(self, renewals: Renewals, renew: Renew, secrets: Secrets) -> None:
        self._renewals, self._renew, self._secrets = renewals, renew, secrets
        # Each connection has its own threads, so that a server that hangs does not delay another's keys.
        self._pools: dict[str | None, ThreadPoolExecutor] = {}
        self._under_way: set[tuple[str, str]] = set()
        self._last_warning = ""

    def service(self) -> Service:
        # Every worker runs it, because a key could expire while a dead leader is being replaced.
        return Service(
            "key-renewer",
            0.1,
            self._start_due,
            on_stop=self._close,
            has_own_connections=True,
            runs_through_shutdown=True,
        )

    def _start_due(self) -> float | None:
        """Starts the renewals that are due, and returns the seconds until the next one is."""
        due, next_in = self._renewals.take()
        for renewal in due:
            self._start(renewal)
        return next_in

    def _close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(cancel_futures=True)

    def _start(self, renewal: DueRenewal) -> None:
        if (renewal.task_id, renewal.step) in self._under_way:
            return
        self._under_way.add((renewal.task_id, renewal.step))
        if (connection := renewal.terms.get("connection")) not in self._pools:
            self._pools[connection] = ThreadPoolExecutor(_THREADS_PER_CONNECTION, "key-renewer")
        self._pools[connection].submit(self._run_renewal, renewal)

    def _run_renewal(self, renewal: DueRenewal) -> None:
        try:
            terms = self._secrets.unseal(renewal.terms)
            problem = self._renew(renewal.plan_id, terms, partial(self._renewals.is_valid, renewal))
            outcome = "missing" if problem else "renewed"
        except Exception as error:
            # Only the error's code is logged, because its message may name a key.
            problem, outcome = f"it failed with {getattr(error, 'code', type(error).__name__)}", "failed"
            # Another worker may have the secret, the connection or the network route that this one lacks.
            with suppress(ExecutorError):
                self._renewals.give_back(renewal)
        finally:
            self._under_way.remove((renewal.task_id, renewal.step))
        with suppress(ExecutorError):
            self._renewals.count(outcome)
        if problem:
            self._warn(f"A renew step of Task {renewal.task_id}: {problem}")

    def _warn(self, message: str) -> None:
        if message != self._last_warning:
            self._last_warning = message
            log.warning("%s", message)
