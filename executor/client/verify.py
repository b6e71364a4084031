"""The client's methods that find out whether a plan's change still holds."""

import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module

from executor.access.coverage import Coverage, coverage_of
from executor.access.verifications import CallersVerifications
from executor.client.base import Base
from executor.client.system import System
from executor.domain.errors import BadInput, ExecutorError
from executor.domain.events import Millis
from executor.domain.polling import Callback, Polls, Sleep
from executor.domain.values import listed
from executor.domain.view import moment
from executor.engine.selection import Selection, Tenants
from executor.engine.upkeep.service import ServiceThread
from executor.ledger.retry_window import RetryWindow
from executor.local.store import Kind
from executor.verify.views import VerificationView, VerifiedTenantView, VerifyResult

_POLL_SECONDS = 0.1
_OWN_THREADS = 16
_Watch = Callable[[VerificationView], object]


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

        A name covers every tenant that has its newest plan's version, whichever plan brought that. An id, or
        a name with `wave`, covers one plan.

        It changes nothing. After `timeout` seconds it stops, and the tenants without a result are unknown.
        `watch` is called with the progress. Raises Refused if no tenant is completed.
        """
        if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
            raise BadInput(f"`timeout` is a number of seconds, not {timeout!r}.")
        names = None if tenants is None else listed(tenants)
        return self._actor.finish(
            self._verify_polls(plan, names, wave, math.inf if timeout is None else timeout, watch)
        )

    def start_verification(
        self, plan: str, *, tenants: Tenants = None, wave: str | None = None
    ) -> VerificationView:
        """Starts to verify one plan, and returns at once. Only running workers carry it out."""
        return self._start_verification(plan, wave, lambda: self._actor.finder.select(plan, tenants, wave))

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

    def _start_verification(
        self, plan: str, wave: str | None, select: Callable[[], Selection]
    ) -> VerificationView:
        with self._actor.audit("verify", plan, wave=wave) as act:
            selection = select()
            act.target = selection.plan_id
            act.details["verification"] = id = self._verifications.start(selection)
            started = self.verification(id)
            act.details["tenants"] = started.total
        return started

    def _verify_polls(
        self, plan: str, tenants: list[str] | None, wave: str | None, timeout: float, watch: _Watch | None
    ) -> Polls[list[VerifiedTenantView]]:
        deadline = time.monotonic() + timeout
        if wave is None and (coverage := coverage_of(self._actor.finder, plan, tenants)):
            return (yield from self._coverage_polls(coverage, deadline, watch))
        start = partial(self.start_verification, plan, tenants=tenants, wave=wave)
        return (yield from self._plan_polls(start, deadline, watch))

    def _coverage_polls(
        self, coverage: Coverage, deadline: float, watch: _Watch | None
    ) -> Polls[list[VerifiedTenantView]]:
        """Verifies one plan after another, because their limits protect the same targets."""
        rows: list[VerifiedTenantView] = []
        whole = _Progress(coverage, watch, self._system.get().connection.now())
        for selection in coverage.selections:
            start = partial(self._start_verification, selection.plan_id, None, partial(replace, selection))
            rows += yield from self._plan_polls(start, deadline, whole.note)
        yield Callback(whole.end)
        return sorted([*rows, *coverage.unknown], key=lambda row: row.tenant)

    def _plan_polls(
        self, start: Callable[[], VerificationView], deadline: float, watch: _Watch | None
    ) -> Polls[list[VerifiedTenantView]]:
        # The wait itself starts the verification, so that no cancellation can leave one without a reader.
        id = start().id
        system, verifications = self._system.get(), self._verifications
        retry_window = RetryWindow(system.retry_seconds)
        verification = verifications.find(id)
        with _verifier_on_demand(system) as provide:
            try:
                # It looks once even if the time is up, so that the caller learns what it waited for.
                while True:
                    with retry_window.round():
                        progress = verifications.describe(verification := verifications.find(id))
                        unserved = progress.waiting_for and verifications.unserved(verification)
                        if unserved and provide(unserved):
                            progress = progress.model_copy(update={"waiting_for": None})
                        if watch:
                            yield Callback(partial(watch, progress))
                    if not verification.pending or verification.stopped or time.monotonic() >= deadline:
                        break
                    yield Sleep(_POLL_SECONDS)
            finally:
                # Nobody is left to read the rest.
                if verification.pending:
                    with suppress(ExecutorError):
                        verifications.store.stop(verification)
        verification = verifications.find(id)
        if watch:
            yield Callback(partial(watch, verifications.describe(verification)))
        return [tenant for _, tenant in verifications.tenants(verification)]


class _Progress:
    """Shows the verifications of a name's plans to `watch` as one."""

    def __init__(self, coverage: Coverage, watch: _Watch | None, now: Millis) -> None:
        self._watch, self._counts = watch, dict[str, dict[VerifyResult, int]]()
        self._unknown = len(coverage.unknown)
        plan_ids = [selection.plan_id for selection in coverage.selections]
        self._view = VerificationView(
            id="",
            plan_id=coverage.newest_plan_id,
            other_plan_ids=[id for id in plan_ids if id != coverage.newest_plan_id],
            total=coverage.total,
            pending=coverage.total,
            counts={},
            not_completed=coverage.not_completed,
            ended=False,
            waiting_for=None,
            expires_at=moment(now),
        )

    def note(self, part: VerificationView) -> None:
        self._counts[part.id] = part.counts
        self._view = self._view.model_copy(update={"id": part.id, "expires_at": part.expires_at})
        if not part.ended:
            self._show(waiting_for=part.waiting_for)

    def end(self) -> None:
        self._show(ended=True)

    def _show(self, **changes: object) -> None:
        counts = Counter({**dict.fromkeys(VerifyResult, 0), VerifyResult.UNKNOWN: self._unknown})
        for part in self._counts.values():
            counts.update(part)
        changes |= {"counts": dict(counts), "pending": self._view.total - counts.total()}
        if self._watch:
            self._watch(self._view.model_copy(update=changes))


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
