"""The client's methods that find out whether a plan's change still holds."""

import math
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module

from executor.access.verifications import CallersVerifications
from executor.client.base import Base
from executor.client.system import System
from executor.domain.errors import BadInput, ExecutorError
from executor.domain.polling import Callback, Polls, Sleep
from executor.engine.selection import Tenants
from executor.engine.upkeep.service import ServiceThread
from executor.ledger.retry_window import RetryWindow
from executor.local.store import Kind
from executor.verify.views import VerificationView, VerifiedTenantView

_POLL_SECONDS = 0.1
_OWN_THREADS = 16


class Verifying(Base):
    def verify(
        self,
        plan: str,
        *,
        tenants: Tenants = None,
        wave: str | None = None,
        timeout: float | None = None,
        watch: Callable[[VerificationView], object] | None = None,
    ) -> list[VerifiedTenantView]:
        """Has the workers read each completed tenant's writes again, and repeat its last check.

        It changes nothing. After `timeout` seconds it stops, and the tenants without a result are unknown.
        `watch` is called with the progress. Raises Refused if no tenant is completed.
        """
        if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
            raise BadInput(f"`timeout` is a number of seconds, not {timeout!r}.")
        start = partial(self.start_verification, plan, tenants=tenants, wave=wave)
        return self._actor.finish(self._verify_polls(start, math.inf if timeout is None else timeout, watch))

    def start_verification(
        self, plan: str, *, tenants: Tenants = None, wave: str | None = None
    ) -> VerificationView:
        """Starts what `verify` does, and returns at once. Only running workers carry it out."""
        with self._actor.audit("verify", plan, wave=wave) as act:
            selection = self._actor.finder.select(plan, tenants, wave)
            act.target = selection.plan_id
            act.details["verification"] = id = self._verifications.start(selection)
            started = self.verification(id)
            act.details["tenants"] = started.total
        return started

    def verification(self, id: str) -> VerificationView:
        """Returns how far a verification has come."""
        verifications = self._verifications
        return verifications.describe(verifications.find(id))

    def verified_tenants(self, id: str) -> list[VerifiedTenantView]:
        """Returns what a verification has found. A tenant that has no result yet is unknown."""
        verifications = self._verifications
        return [tenant for _, tenant in verifications.tenants(verifications.find(id))]

    def stop_verification(self, id: str) -> VerificationView:
        """Stops a verification. What it has found stays."""
        with self._actor.audit("verify.stop", id) as act:
            verification = self._verifications.find(id)
            act.target, act.details["verification"] = verification.plan_id, id
            self._verifications.store.stop(verification)
        return self.verification(id)

    @property
    def _verifications(self) -> CallersVerifications:
        return CallersVerifications(self._actor.finder, self._system.get().verifications)

    def _verify_polls(
        self,
        start: Callable[[], VerificationView],
        timeout: float,
        watch: Callable[[VerificationView], object] | None,
    ) -> Polls[list[VerifiedTenantView]]:
        # The wait itself starts the verification, so that no cancellation can leave one without a reader.
        id = start().id
        system, verifications = self._system.get(), self._verifications
        deadline, retry_window = time.monotonic() + timeout, RetryWindow(system.retry_seconds)
        verification = verifications.find(id)
        with _verifier_on_demand(system) as provide:
            try:
                while verification.pending and not verification.stopped and time.monotonic() < deadline:
                    yield Sleep(_POLL_SECONDS)
                    with retry_window.round():
                        progress = verifications.describe(verification := verifications.find(id))
                        unserved = progress.waiting_for and verifications.unserved(verification)
                        if unserved and provide(unserved):
                            progress = progress.model_copy(update={"waiting_for": None})
                        if watch:
                            yield Callback(partial(watch, progress))
            finally:
                # Nobody is left to read the rest.
                if verification.pending:
                    with suppress(ExecutorError):
                        verifications.store.stop(verification)
        verification = verifications.find(id)
        if watch:
            yield Callback(partial(watch, verifications.describe(verification)))
        return [tenant for _, tenant in verifications.tenants(verification)]


@contextmanager
def _verifier_on_demand(system: System) -> Iterator[Callable[[Collection[str]], bool]]:
    """Yields a function that has this process verify on some queues, unless that is up to workers.

    An on-demand worker would also go on with unfinished plans, and a verification must change nothing.
    """
    queues: set[str] = set()
    threads: list[ServiceThread] = []

    def provide(unserved: Collection[str]) -> bool:
        if system.store.kind is Kind.CONFIGURED or (system.backlog.workers() and not threads):
            return False
        queues.update(unserved)
        if not threads:
            # Several threads must not import one package at once.
            import_module("executor.client.preload")
            threads.append(ServiceThread(system.verifier(queues.copy, lambda: _OWN_THREADS).service()))
            threads[0].start()
        return True

    try:
        yield provide
    finally:
        for thread in threads:
            thread.stop()
            thread.join()
