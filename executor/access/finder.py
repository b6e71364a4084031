"""Finds plans, Tasks and events for one caller. Whatever is outside its limits seems not to exist."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

from executor.access.events import shared_events_missed, shared_plan_event
from executor.access.memo import Memo
from executor.access.part import describe_part
from executor.access.permissions import Permissions
from executor.access.schedules import PermittedSchedules
from executor.domain.errors import Denied, NotFound
from executor.domain.events import EventType
from executor.domain.spec import OnFailure
from executor.domain.task import position_of
from executor.domain.values import listed
from executor.engine import dead_letters
from executor.engine.selection import Selection, Tenants, find_task, select
from executor.engine.wait import describe_selection
from executor.events.views import EventView
from executor.ledger.plan_record import PlanRecord
from executor.ledger.task_record import TaskRecord
from executor.schedules.engine import ScheduleEngine
from executor.schedules.store import ScheduleStore
from executor.status.tasks import describe_tasks
from executor.status.views import PlanView, TaskView

_PLAIN_TASK_ID = re.compile(r"([0-9a-f]{16})-([0-9]{1,9})")


class _Share(NamedTuple):
    """A caller's share of one plan."""

    # The positions of the caller's Tasks, in order.
    positions: Sequence[int]
    # How many Tasks the whole plan has.
    total: int


class Finder:
    def __init__(self, engine: ScheduleEngine, permissions: Permissions, memo: Memo) -> None:
        self.permissions, self.memo = permissions, memo
        self.engine = engine
        if permissions.limited:
            schedules = cast(ScheduleStore, PermittedSchedules(engine.schedules, permissions, memo))
            self.engine = replace(engine, schedules=schedules)

    def select(self, reference: str, tenants: Tenants = None, wave: str | None = None) -> Selection:
        """Selects Tasks to read. For a limited caller, a plan or wave is narrowed to its own Tasks."""
        chosen = self._choose(reference, tenants, wave)
        if not self.permissions.limited or chosen.named:
            return chosen
        return replace(chosen, positions=self._own_among(chosen))

    def select_to_control(
        self, reference: str, tenants: Tenants = None, wave: str | None = None
    ) -> Selection:
        """Selects Tasks to act on. Raises Denied if some are outside the caller's limits.

        An action is never narrowed to the caller's Tasks, because it would seem to have stopped the whole
        plan.
        """
        chosen = self._choose(reference, tenants, wave)
        if not self.permissions.limited or chosen.named:
            return chosen
        if len(self._own_among(chosen)) < len(chosen.positions):
            what = "Plan" if wave is None else f"Wave {wave} of plan"
            raise Denied(
                f"{what} {chosen.plan_id} has Tasks outside your limits. Allowed: name your tenants."
            )
        return chosen

    def require_may_retry(self, plan_id: str) -> None:
        """Raises Denied if a retry could affect tenants outside the caller's limits.

        A retry's outcome can bring a plan back within its budget, open a wave or start a rollback.
        """
        if not self.permissions.limited:
            return
        own, total = self._share_of(plan_id)
        record = self.engine.plans.get(plan_id)
        if len(own) == total or record.plan.rolled_back:
            return
        # The caller's unstarted Tasks are counted after the plan's. If one starts in between, this refuses.
        fresh = sum("fresh" in brief.counters for brief in self.engine.tasks.briefs(plan_id, own))
        rolls_back = record.plan.on_failure is OnFailure.ROLLBACK_ALL
        if record.tally.fresh > fresh or rolls_back or record.plan.hooks.failure:
            raise Denied(
                f"A retry in plan {plan_id} could start or roll back tenants outside your limits. "
                "Ask someone whose limits cover the whole plan."
            )

    def describe(self, selection: Selection, record: PlanRecord | None = None) -> PlanView:
        """Describes the plan as the caller may see it. Pass `record` if the plan has been read already."""
        record = record or self.engine.plans.get(selection.plan_id)
        plan = describe_selection(self.engine, record, selection)
        if not self.permissions.limited:
            return plan
        own = self._share_of(plan.id).positions
        if len(own) == plan.total:
            return plan
        read = partial(describe_part, self.engine, record, own)
        # Describing a part reads each of its Tasks, and lists are polled. So an ended plan's is remembered.
        state = self.permissions, plan.id, record.plan.version, frozenset(record.tally.counters.items())
        part = self.memo.get(state, read) if plan.status.ended else read()
        return part.model_copy(
            update=plan.model_dump(include={"chosen", "chosen_skipped", "chosen_not_undone"})
        )

    def describe_tasks(self, records: Iterable[TaskRecord]) -> Iterator[TaskView]:
        return describe_tasks(self.engine, records, limited=self.permissions.limited)

    def dead_letters(
        self, ids: Sequence[str], plan: str | None, code: str | None, stage: str | None = None
    ) -> list[TaskRecord]:
        if not self.permissions.limited:
            return dead_letters.choose(self.engine, ids, plan, code, stage)
        for id in ids:
            if not self._is_own_task(id):
                raise NotFound(f"There is no dead letter {id!r}.")
        plan_id = None if plan is None else self._find_plan(plan)
        return list(filter(self.has_task, dead_letters.choose(self.engine, ids, plan_id, code, stage)))

    def has_plan(self, plan_id: str) -> bool:
        """Returns whether any of the plan's Tasks is within the caller's limits."""
        return not self.permissions.limited or bool(self._share_of(plan_id).positions)

    def has_whole_plan(self, plan_id: str) -> bool:
        if not self.permissions.limited:
            return True
        own, total = self._share_of(plan_id)
        return 0 < len(own) == total

    def has_task(self, record: TaskRecord) -> bool:
        if self.permissions.on_tasks:
            return self.permissions.has_task(record.task.tenant_id, record.task.queue)
        return self.has_plan(record.task.plan_id)

    def sift(self, event: EventView) -> EventView | None:
        """Returns the event as the caller may see it, or None if the caller may not see it at all."""
        if not self.permissions.limited:
            return event
        if event.type == EventType.EVENTS_MISSED:
            return shared_events_missed(event)
        if event.schedule_id:
            return event if self._has_schedule_of(event, event.schedule_id) else None
        if not event.plan_id:
            return None
        own, total = self._share_of(event.plan_id)
        if event.task_id:
            # A hook's Task may tell of any tenant, so it is shown only with the whole plan.
            return event if 0 < len(own) == total or _is_in(own, position_of(event.task_id)) else None
        if not own:
            return None
        return event if len(own) == total else shared_plan_event(event)

    def _choose(self, reference: str, tenants: Tenants, wave: str | None) -> Selection:
        if not self.permissions.limited or self._is_own_task(reference):
            return select(self.engine, reference, tenants, wave)
        plan_id = self._find_plan(reference)
        if tenants is None:
            return select(self.engine, plan_id, None, wave)
        self.permissions.require_tenants(names := listed(tenants))
        own, found = self._share_of(plan_id).positions, self.engine.tasks.find(plan_id, names)
        for name in names:
            if name not in found or not _is_in(own, position_of(found[name])):
                raise NotFound(f"Plan {plan_id} has no tenant {name!r}.")
        return select(self.engine, plan_id, names, wave)

    def _find_plan(self, reference: str) -> str:
        """Returns the id of the caller's plan with this id, or of its newest with this name.

        A prefix of an id is not accepted, because it could also match other callers' plans.
        """
        if reference.isalnum() and self.has_plan(reference):
            return reference
        for _, plan_id in self.engine.plans.newest(reference):
            if self.has_plan(plan_id):
                return plan_id
        raise NotFound(f"There is no plan {reference!r}.")

    def _is_own_task(self, reference: str) -> bool:
        """Returns whether the reference names one Task, and that Task is the caller's."""
        # A redrive may name every Task of a plan, so a plain id is judged without reading the plan again.
        if plain := _PLAIN_TASK_ID.fullmatch(reference):
            return _is_in(self._share_of(plain[1]).positions, int(plain[2]))
        with suppress(NotFound):
            if task := find_task(self.engine, reference):
                return _is_in(self._share_of(task.plan_id).positions, task.positions[0])
        return False

    def _own_among(self, selection: Selection) -> Sequence[int]:
        """Returns the positions of the caller's Tasks in a whole plan or a wave."""
        own, span = self._share_of(selection.plan_id).positions, selection.positions
        return own[bisect_left(own, span[0]) : bisect_left(own, span[-1] + 1)] if span else ()

    def _share_of(self, plan_id: str) -> _Share:
        try:
            return self.memo.get((self.permissions, plan_id), lambda: self._read_share(plan_id))
        except NotFound:
            return _Share((), 0)

    def _read_share(self, plan_id: str) -> _Share:
        permissions, plan = self.permissions, self.engine.plans.get(plan_id).plan
        everything, nothing = _Share(range(plan.total), plan.total), _Share((), plan.total)
        if not permissions.on_tasks:
            return everything if plan.submitter == permissions.account else nothing
        # The plan's queues often decide it, and then no Task need be read.
        allowed = {permissions.has_queue(queue_name) for queue_name in plan.queues}
        if allowed == {False}:
            return nothing
        if allowed == {True} and permissions.tenants is None:
            return everything
        briefs = self.engine.tasks.briefs(plan_id, everything.positions)
        own = [brief.position for brief in briefs if permissions.has_task(brief.tenant, brief.queue_name)]
        # An array is far smaller than a list, and the memo keeps many.
        return everything if len(own) == plan.total else _Share(array("I", own), plan.total)

    def _has_schedule_of(self, event: EventView, schedule_id: str) -> bool:
        if event.data.get("account") != self.permissions.account:
            return False
        if not self.permissions.on_tasks:
            return True
        # The schedule may have had another plan at the time, so the event's own plan is checked too.
        return (not event.plan_id or self.has_plan(event.plan_id)) and bool(
            self.engine.schedules.read([schedule_id]).schedules
        )


def _is_in(positions: Sequence[int], position: int) -> bool:
    """Searches the sorted `positions` for one."""
    at = bisect_left(positions, position)
    return at < len(positions) and positions[at] == position
