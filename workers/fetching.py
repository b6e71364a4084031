"""Limits requests that fetch tenants from a URL to half of the pool, because each can take minutes."""

from typing import Any

from celery.worker.state import reserved_requests

from executor.broker.inbox import Kept
from executor.domain.schedule.execution import schedule_id_of
from executor.ledger.celery_names import RUN_SCHEDULED_PLAN, SUBMIT_PLAN
from executor.planfile.checks.tenants import fetches_tenants
from workers.system import system


class Fetches:
    """Counts this worker's fetching requests. Only the consumer's thread uses it, so it needs no lock."""

    def __init__(self) -> None:
        self.pool_size = 1
        self._celery_ids: set[str] = set()

    def admit(self, kept: Kept, celery_id: str, task: str, args: list[Any], kwargs: dict[str, Any]) -> bool:
        """Returns whether the request may run now. If not, it is postponed until other fetches have ended."""
        first_argument = args[0] if args else kwargs.get("spec") or kwargs.get("execution_id")
        if not _will_fetch(task, first_argument):
            return True
        self._celery_ids &= {request.id for request in tuple(reserved_requests)}
        has_room = len(self._celery_ids) < max(self.pool_size // 2, 1)
        # Postponing resets a request's count of tries, so only a first try is postponed.
        if kept.tries == 1 and not system.inbox.line_up(kept.id, has_room=has_room):
            return False
        self._celery_ids.add(celery_id)
        return True


def _will_fetch(task: str, argument: object) -> bool:
    if task == SUBMIT_PLAN:
        return fetches_tenants(argument)
    if task == RUN_SCHEDULED_PLAN and isinstance(argument, str) and argument.isascii():
        found = system.schedules.read([schedule_id_of(argument)]).schedules
        return any(schedule.plan and schedule.plan.tenants is None for schedule in found)
    return False


fetches = Fetches()
