"""Audits the requests that were refused before their action began. An action audits its own refusal."""

import logging
import threading
import time
from collections import Counter

from fastapi import Request

from executor.access.audit import Act, EntryPoint, Outcome, without_values
from executor.api.pools import BUSY
from executor.api.problems import Problem
from executor.client.system import LazySystem
from executor.domain.errors import ExecutorError

log = logging.getLogger(__name__)
_ANONYMOUS = "anonymous"
_DENIED = (401, 403)
# How many refusals are recorded in an hour, so that nobody can fill Redis with them. All anonymous callers
# share the first limit.
_OF_STRANGERS = 100
_HOURLY_LIMIT_PER_CALLER = 1000


class Refusals:
    def __init__(self, lazy: LazySystem) -> None:
        self._lazy, self._lock = lazy, threading.Lock()
        self._hour, self._recorded, self._unrecorded = 0, Counter[str](), Counter[str]()

    def record(self, request: Request, problem: Problem, entry_point: EntryPoint) -> None:
        if not _belongs_in_the_log(request, problem, entry_point):
            return
        caller, route = getattr(request.state, "caller", None), request.scope["route"]
        by = caller.by if caller else _ANONYMOUS
        if (unrecorded := self._count_refusal(by)) is None:
            return
        details = {"address": request.client and request.client.host, "unrecorded_before": unrecorded or None}
        outcome = Outcome.DENIED if problem.status in _DENIED else Outcome.INVALID
        message = without_values(flaw.path for flaw in problem.errors) if problem.errors else problem.detail
        act = Act(by, entry_point, route.name, request.path_params.get("id"), details, outcome, message)
        try:
            self._lazy.get().audit.append(act)
        except ExecutorError as error:
            log.warning("A refused request could not be written to the audit log: %s", error)

    def _count_refusal(self, by: str) -> int | None:
        """Counts a refusal against the caller's hourly limit, and returns None if it is over that limit.

        Otherwise returns how many of the caller's refusals have gone unrecorded since the last recorded one.
        """
        with self._lock:
            if (hour := int(time.monotonic() // 3600)) != self._hour:
                self._hour, self._recorded = hour, Counter()
            self._recorded[by] += 1
            if self._recorded[by] <= (_OF_STRANGERS if by == _ANONYMOUS else _HOURLY_LIMIT_PER_CALLER):
                return self._unrecorded.pop(by, 0)
            self._unrecorded[by] += 1
            return None


def _belongs_in_the_log(request: Request, problem: Problem, entry_point: EntryPoint) -> bool:
    caller = getattr(request.state, "caller", None)
    if request.scope.get("route") is None or problem.status == 405 or not 400 <= problem.status < 500:
        return False
    if caller and caller.audited:
        return False
    # A server that is too busy for a request has no time to record it either.
    if problem.code == BUSY:
        return False
    if request.method not in ("GET", "HEAD"):
        return True
    # A browser that has not signed in is only sent to the sign-in page.
    if entry_point is EntryPoint.DASHBOARD and not caller:
        return False
    return problem.status in _DENIED
