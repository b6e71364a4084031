"""The Python interface to schedules: `Client.schedules`."""

import builtins
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any, overload

from executor.client.actor import Actor
from executor.client.on_demand import provide_worker_for
from executor.domain.errors import BadInput
from executor.domain.schedule import control
from executor.domain.schedule.state import Schedule
from executor.domain.values import check_count
from executor.events.views import EventView
from executor.planfile.files.plan import FilePath
from executor.schedules import history as reports
from executor.schedules import manage, select
from executor.schedules.check import schedule_checks
from executor.schedules.describe import describe_execution, describe_schedules, needs_of
from executor.schedules.engine import ScheduleEngine
from executor.schedules.file import Specs, read_schedules
from executor.schedules.manage import Decide
from executor.schedules.views import ExecutionView, ScheduleStatsView, ScheduleView

_POLL_SECONDS = 0.1

ScheduleViews = list[ScheduleView]


class Schedules:
    """A `schedule` argument is a schedule's id, a unique prefix of it, or a name that only one has."""

    def __init__(self, actor: Actor) -> None:
        self._actor = actor

    @overload
    def add(self, spec: Mapping[str, Any], *, encoding: str | None = None) -> ScheduleView: ...
    @overload
    def add(self, spec: FilePath, *, encoding: str | None = None) -> ScheduleView | ScheduleViews: ...
    @overload
    def add(self, spec: Sequence[Mapping[str, Any]], *, encoding: str | None = None) -> ScheduleViews: ...
    def add(self, spec: Specs, *, encoding: str | None = None) -> ScheduleView | ScheduleViews:
        """Create a schedule, or update the one with its identity. A list, or a file with one, gives a list.

        Raises InvalidSchedule with every problem, and then stores none. `encoding` is that of tenant files.
        """
        sources, is_batch = read_schedules(spec, encoding)
        added = self._describe(self._actor.put_schedules(sources))
        return added if is_batch else added[0]

    def get(self, schedule: str) -> ScheduleView:
        return self._describe([manage.get(self._engine, self._find(schedule))[0]])[0]

    def list(
        self,
        *,
        status: str | None = None,
        tag: str | None = None,
        name: str | None = None,
        account: str | None = None,
        source_module: str | None = None,
        source_entity_id: object = None,
        due_within: float | None = None,
        limit: int = 100,
    ) -> ScheduleViews:
        """The newest first. With `due_within`, those due in so many seconds or overdue, the soonest first."""
        labels = {"status": status, "tag": tag, "name": name, "account": account}
        source = {"source_module": source_module, "source_entity_id": source_entity_id}
        due_by = None if due_within is None else self._engine.plans.now() + round(due_within * 1000)
        found = select.matching(self._engine, labels | source, due_by)
        return self._describe(islice(found, check_count("limit", limit)))

    def update(self, schedule: str, /, **changes: Any) -> ScheduleView:
        """Change any keys but its identity and its plan. None puts one back to its default."""
        actor = self._actor
        with actor.audit("schedule.update", schedule, keys=list(changes)) as act:
            act.target = schedule_id = self._find(schedule)
            checks = schedule_checks(actor.settings, actor.lazy.capabilities)
            updated = manage.update(self._engine, schedule_id, changes, checks, actor.by)
        return self._describe([updated])[0]

    def pause(self, schedule: str, *, reason: str | None = None) -> ScheduleView:
        """Once this returns nothing more starts, not even a retry. What is running goes on."""
        return self._change(schedule, control.pause, reason)

    def resume(self, schedule: str, *, reason: str | None = None) -> ScheduleView:
        """Bring back a PAUSED or FAILED schedule, from its next firing."""
        return self._change(schedule, control.resume, reason)

    def complete(self, schedule: str, *, reason: str | None = None) -> ScheduleView:
        return self._change(schedule, control.complete, reason)

    def cancel(self, schedule: str, *, reason: str | None = None) -> ScheduleView:
        return self._change(schedule, control.cancel, reason)

    def delete(self, schedule: str, *, reason: str | None = None) -> ScheduleView:
        """Remove it, with its history and its part of the statistics. Returns it as it last stood."""
        return self._change(schedule, control.delete, reason)

    def of_source(
        self, source_module: str, source_entity_id: object, *, account: str | None = None
    ) -> "SourceSchedules":
        """All the schedules that a service keeps for one of its entities, to act on together."""
        source = {"source_module": source_module, "source_entity_id": source_entity_id, "account": account}
        return SourceSchedules(self._actor, select.ScheduleSelection(source))

    def trigger(self, schedule: str, *, wait: bool = False, timeout: float | None = None) -> ExecutionView:
        """Fire it now, even if it is paused; `overlap` applies.

        With `wait`, return once the execution has ended, its plan needs a person, or `timeout` has passed.
        """
        system = self._actor.system
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        with system.local_worker.available():
            with self._actor.audit("schedule.trigger", schedule) as act:
                act.target = schedule_id = self._find(schedule)
                if wait and (plan := system.schedules.plan(schedule_id)):
                    provide_worker_for(system, plan)
                execution = manage.trigger(self._engine, schedule_id, self._actor.by)
                act.details["execution"] = execution.execution_id
            while wait and not execution.status.ended and time.monotonic() < deadline:
                if needs_of(system.engine, execution):
                    break
                time.sleep(_POLL_SECONDS)
                execution = manage.refresh(system.engine, execution)
        return describe_execution(execution)

    def history(
        self, schedule: str, *, limit: int = 100, before: str | None = None
    ) -> builtins.list[ExecutionView]:
        """The newest first. For the next page, give the last one's id as `before`."""
        return reports.history(self._engine, self._find(schedule), before, check_count("limit", limit))

    def events(self, schedule: str, *, follow: bool = False) -> Iterator[EventView]:
        """Those of its events that the feed still has."""
        # Its id still serves once it has been deleted.
        schedule_id = schedule if re.fullmatch(r"sch-[0-9a-f]{16}", str(schedule)) else self._find(schedule)
        return self._actor.system.history.of_schedule(schedule_id, follow)

    def stats(
        self, *, account: str | None = None, source_module: str | None = None, recalculate: bool = False
    ) -> ScheduleStatsView:
        """Of one account or one module; or of all schedules, with each account's and each module's."""
        if account is not None and source_module is not None:
            raise BadInput("Statistics are kept for an account or for a source module: give one of the two.")
        if recalculate:
            with self._actor.audit("schedule.recalculate"):
                self._engine.schedules.recount()
        return reports.stats(self._engine, account, source_module)

    def next(
        self, cron: str, *, timezone: str = "UTC", after: datetime | str | None = None, count: int = 5
    ) -> builtins.list[datetime]:
        """An expression's next firings, in UTC. An `after` with no offset is in the zone."""
        return reports.next_firings(cron, timezone, after, count)

    @property
    def _engine(self) -> ScheduleEngine:
        return self._actor.engine

    def _find(self, schedule: str) -> str:
        return select.find(self._engine, schedule)

    def _change(self, schedule: str, decide: Decide, reason: str | None) -> ScheduleView:
        with self._actor.audit(f"schedule.{decide.__name__}", schedule, reason=reason) as act:
            act.target = schedule_id = self._find(schedule)
            changed = self._actor.change_schedules(schedule_id, decide, reason)
        return self._describe(changed)[0]

    def _describe(self, schedules: Iterable[Schedule]) -> ScheduleViews:
        return describe_schedules(self._engine, schedules)


@dataclass(frozen=True)
class SourceSchedules:
    """Each action passes over the schedules whose state does not allow it, and returns the others."""

    _actor: Actor
    _selection: select.ScheduleSelection

    def pause(self, *, reason: str | None = None) -> ScheduleViews:
        return self._change(control.pause, reason)

    def resume(self, *, reason: str | None = None) -> ScheduleViews:
        return self._change(control.resume, reason)

    def complete(self, *, reason: str | None = None) -> ScheduleViews:
        return self._change(control.complete, reason)

    def cancel(self, *, reason: str | None = None) -> ScheduleViews:
        return self._change(control.cancel, reason)

    def delete(self, *, reason: str | None = None) -> ScheduleViews:
        """Unlike the others, it raises no NotFound if there is none."""
        return self._change(control.delete, reason)

    def _change(self, decide: Decide, reason: str | None) -> ScheduleViews:
        actor = self._actor
        with actor.audit(f"schedule.{decide.__name__}", **self._selection.source, reason=reason) as act:
            changed = actor.change_schedules(self._selection, decide, reason)
            act.note([schedule.id for schedule in changed])
        return describe_schedules(actor.engine, changed)
