"""`client.schedules`: creates, controls and reads schedules."""

import builtins
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any, overload

from executor.client.actor import Actor
from executor.client.on_demand import provide_worker_for
from executor.domain.errors import BadInput
from executor.domain.polling import Polls, Sleep
from executor.domain.schedule import control
from executor.domain.schedule.state import Schedule
from executor.domain.source import FilePath, Specs
from executor.domain.values import check_count
from executor.events.views import EventView
from executor.schedules import history as reports
from executor.schedules import manage, select
from executor.schedules.describe import describe_execution, describe_schedules, needs_of
from executor.schedules.engine import ScheduleEngine
from executor.schedules.manage import Decide
from executor.schedules.views import ExecutionView, ScheduleStatsView, ScheduleView

_POLL_SECONDS = 0.1

ScheduleViews = list[ScheduleView]


class Schedules:
    """Manages schedules.

    A `schedule` argument is a schedule's id, a unique prefix of its id, or a name that only one schedule has.
    """

    def __init__(self, actor: Actor, stamp: str | None = None) -> None:
        # With the stamp of a schedule that a person was shown, actions refuse one that has changed since.
        self._actor, self._stamp = actor, stamp

    @overload
    def add(self, spec: Mapping[str, Any], *, encoding: str | None = None) -> ScheduleView: ...
    @overload
    def add(self, spec: FilePath, *, encoding: str | None = None) -> ScheduleView | ScheduleViews: ...
    @overload
    def add(self, spec: Sequence[Mapping[str, Any]], *, encoding: str | None = None) -> ScheduleViews: ...
    def add(self, spec: Specs, *, encoding: str | None = None) -> ScheduleView | ScheduleViews:
        """Creates a schedule, or updates the one that has the same identity.

        `spec` is a dict, a list of dicts, or the path of a file with either. For a list, it returns a list.
        `encoding` is that of any tenant files. If a schedule has problems, it raises InvalidSchedule and
        stores none.
        """
        from executor.schedules.file import read_schedules

        sources, is_batch = read_schedules(spec, encoding)
        added = self._describe(self._actor.put_schedules(sources))
        return added if is_batch else added[0]

    def get(self, schedule: str) -> ScheduleView:
        """Returns the schedule as it is now."""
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
        """Returns the schedules that match every filter, the newest first.

        With `due_within`, it returns those that are overdue or due in that many seconds, the soonest first.
        """
        labels = {"status": status, "tag": tag, "name": name, "account": account}
        source = {"source_module": source_module, "source_entity_id": source_entity_id}
        due_by = None if due_within is None else self._engine.plans.now() + round(due_within * 1000)
        found = select.matching(self._engine, labels | source, due_by)
        return self._describe(islice(found, check_count("limit", limit)))

    def update(self, schedule: str, /, *, reason: str | None = None, **changes: Any) -> ScheduleView:
        """Changes any keys except the schedule's identity and its plan. None resets a key to its default."""
        from executor.schedules.check import schedule_checks

        actor = self._actor
        with actor.audit("schedule.update", schedule, keys=list(changes), reason=reason) as act:
            act.target = schedule_id = self._find(schedule)
            checks = schedule_checks(actor.settings, actor.lazy.capabilities)
            updated = manage.update(self._engine, schedule_id, changes, checks, actor.by, reason)
        return self._describe([updated])[0]

    def pause(self, schedule: str, *, reason: str | None = None) -> ScheduleView:
        """Pauses the schedule. Once this returns, no firing or retry starts. Running executions go on."""
        return self._change(schedule, control.pause, reason)

    def resume(self, schedule: str, *, reason: str | None = None) -> ScheduleView:
        """Resumes a PAUSED or FAILED schedule, from its next firing."""
        return self._change(schedule, control.resume, reason)

    def complete(self, schedule: str, *, reason: str | None = None) -> ScheduleView:
        """Ends the schedule as COMPLETED, so that it fires no more."""
        return self._change(schedule, control.complete, reason)

    def cancel(self, schedule: str, *, reason: str | None = None) -> ScheduleView:
        """Ends the schedule as CANCELLED, so that it fires no more."""
        return self._change(schedule, control.cancel, reason)

    def delete(self, schedule: str, *, reason: str | None = None) -> ScheduleView:
        """Deletes the schedule, its history and its share of the statistics. Returns its last state."""
        return self._change(schedule, control.delete, reason)

    def of_source(
        self, source_module: str, source_entity_id: object, *, account: str | None = None
    ) -> "SourceSchedules":
        """Selects all the schedules that a service keeps for one of its entities, to act on them together."""
        source = {"source_module": source_module, "source_entity_id": source_entity_id, "account": account}
        return SourceSchedules(self._actor, select.ScheduleSelection(source))

    def trigger(
        self, schedule: str, *, wait: bool = False, timeout: float | None = None, reason: str | None = None
    ) -> ExecutionView:
        """Fires the schedule now, even if it is paused. Its `overlap` rule applies.

        With `wait`, it returns once the execution has ended, its plan needs a person, or `timeout` seconds
        have passed. The audit log keeps the `reason`.
        """
        return self._actor.finish(self._trigger(schedule, wait, timeout, reason))

    def _trigger(
        self, schedule: str, wait: bool, timeout: float | None, reason: str | None
    ) -> Polls[ExecutionView]:
        system = self._actor.system
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        with system.local_worker.available(), ExitStack() as stack:
            with self._actor.audit("schedule.trigger", schedule, reason=reason) as act:
                act.target = schedule_id = self._find(schedule)
                if wait and (plan := system.schedules.plan(schedule_id)):
                    provide_worker_for(system, plan)
                execution = manage.trigger(self._engine, schedule_id, self._actor.by, reason, self._stamp)
                act.details["execution"] = execution.execution_id
            if wait and system.settings.celery:
                # A task of a named app is then sent and followed even if no beat or worker runs.
                stack.callback((relays := system.engine.relays()).stop)
                relays.start()
            while wait and not execution.status.ended and time.monotonic() < deadline:
                if needs_of(system.engine, execution):
                    break
                yield Sleep(_POLL_SECONDS)
                execution = manage.refresh(system.engine, execution)
        return describe_execution(execution)

    def history(
        self, schedule: str, *, limit: int = 100, before: str | None = None
    ) -> builtins.list[ExecutionView]:
        """Returns executions, the newest first. For the next page, pass the last one's id as `before`."""
        return reports.history(self._engine, self._find(schedule), before, check_count("limit", limit))

    def events(self, schedule: str, *, follow: bool = False) -> Iterator[EventView]:
        """Yields the schedule's events that are still on the feed. With `follow`, it also yields new ones."""
        # A whole id is not looked up, so that a deleted schedule's events can still be read.
        schedule_id = schedule if re.fullmatch(r"sch-[0-9a-f]{16}", str(schedule)) else self._find(schedule)
        return self._actor.follow(self._actor.system.history.of_schedule(schedule_id, follow))

    def stats(
        self, *, account: str | None = None, source_module: str | None = None, recalculate: bool = False
    ) -> ScheduleStatsView:
        """Returns the statistics of one `account` or one `source_module`.

        With neither, it returns those of all schedules, with each account's and each module's. `recalculate`
        first adds them up again from the schedules.
        """
        if account is not None and source_module is not None:
            raise BadInput("Statistics are kept for an account or for a source module: give one of the two.")
        if recalculate:
            with self._actor.audit("schedule.recalculate"):
                self._engine.schedules.recount()
        return reports.stats(self._engine, account, source_module)

    def next(
        self, cron: str, *, timezone: str = "UTC", after: datetime | str | None = None, count: int = 5
    ) -> builtins.list[datetime]:
        """Returns a cron expression's next firings, in UTC. An `after` with no offset is in `timezone`."""
        return reports.next_firings(cron, timezone, after, count)

    @property
    def _engine(self) -> ScheduleEngine:
        return self._actor.engine

    def _find(self, schedule: str) -> str:
        return select.find(self._engine, schedule)

    def _change(self, schedule: str, decide: Decide, reason: str | None) -> ScheduleView:
        with self._actor.audit(f"schedule.{decide.__name__}", schedule, reason=reason) as act:
            act.target = schedule_id = self._find(schedule)
            guarded = manage.if_as_shown(self._engine, self._stamp, decide)
            changed = self._actor.change_schedules(schedule_id, guarded, reason)
        return self._describe(changed)[0]

    def _describe(self, schedules: Iterable[Schedule]) -> ScheduleViews:
        return describe_schedules(self._engine, schedules)


@dataclass(frozen=True)
class SourceSchedules:
    """The schedules of one entity.

    Each action skips those whose status does not allow it, and returns the others.
    """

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
        """Deletes the schedules. Unlike the other actions, it raises no NotFound if there are none."""
        return self._change(control.delete, reason)

    def _change(self, decide: Decide, reason: str | None) -> ScheduleViews:
        actor = self._actor
        with actor.audit(f"schedule.{decide.__name__}", **self._selection.source, reason=reason) as act:
            changed = actor.change_schedules(self._selection, decide, reason)
            act.note([schedule.id for schedule in changed])
        return describe_schedules(actor.engine, changed)
