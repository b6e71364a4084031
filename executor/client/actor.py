"""Who acts, through which entry point, and within what limits.

Every entry point acts as an `Actor`: Python, the command line, HTTP, the dashboard and Celery. So this is the
one place that writes the audit log, checks permissions, opens webhooks and waits for Redis's replicas.
"""

import getpass
import logging
import os
import socket
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, TypeVar

from executor.access.audit import Act, EntryPoint
from executor.access.audit_log import audited
from executor.access.finder import Finder
from executor.access.permissions import Permissions
from executor.client.system import LazySystem, System
from executor.domain import polling
from executor.domain.errors import Refused
from executor.domain.model import read_arguments
from executor.domain.schedule.state import Schedule
from executor.domain.source import Source
from executor.domain.spec import Overrides
from executor.domain.trace import Trace
from executor.ledger.replicas import confirmed
from executor.local.private import folder_in
from executor.local.store import Kind
from executor.planfile.selectors import NothingBehind
from executor.schedules import manage
from executor.schedules.engine import ScheduleEngine
from executor.schedules.manage import Decide
from executor.schedules.select import ScheduleSelection
from executor.settings import Settings
from executor.versions.requirements import requirement_warnings
from executor.windows.freeze_store import read_freezes
from executor.windows.warnings import freeze_warnings, window_warnings

if TYPE_CHECKING:
    from executor.engine.submit import Submitter
    from executor.planfile.checks.plan import CheckedPlan
    from executor.planfile.checks.selection import Criteria, Narrowing
    from executor.schedules.check import CheckedSchedule

log = logging.getLogger(__name__)
T = TypeVar("T")


class Actor:
    """The user who runs this process. Access to Redis is full access, so this user has no limits.

    Subclasses stand for a caller over HTTP, and for the sender of a Celery message.
    """

    permissions = Permissions()

    def __init__(self, lazy: LazySystem, entry_point: EntryPoint) -> None:
        self.lazy, self.entry_point = lazy, entry_point
        self._has_warned_of_private_redis = False

    @property
    def by(self) -> str:
        """The actor's name, as events and the audit log record it."""
        return f"{_user_name()}@{socket.gethostname()}"

    @property
    def settings(self) -> Settings:
        return self.lazy.settings

    @property
    def system(self) -> System:
        return self.lazy.get()

    @property
    def finder(self) -> Finder:
        return Finder(self.system.engine, self.permissions, self.system.memo)

    @property
    def engine(self) -> ScheduleEngine:
        """The engine, which shows only the schedules that are within the actor's limits."""
        return self.finder.engine

    @contextmanager
    def audit(self, action: str, target: object = None, /, **details: object) -> Iterator[Act]:
        """Records the block as one entry of the audit log, and waits until replicas have its writes."""
        act = self._new_act(action, target, details)
        self._warn_of_private_redis()
        with self._waiting_for_replicas(), audited(self.system.audit, act):
            yield act

    def finish(self, polls: polling.Polls[T]) -> T:
        """Runs a wait to its end.

        A client's method must return this as it is, because `AsyncClient` takes the wait over from here.
        """
        return polling.finish(polls)

    def follow(self, stream: polling.PolledStream[T]) -> Iterator[T]:
        """Yields the items of a stream that waits. As with `finish`, a method must return this as it is."""
        return polling.follow(stream)

    def warn(self, warnings: Iterable[str], act: Act | None = None) -> None:
        """Tells the caller each warning, and adds it to the act's audit entry."""
        for warning in warnings:
            self._tell(warning)
            if act:
                act.message = f"{act.message}\n{warning}" if act.message else warning

    def narrowing(self, criteria: "Criteria", *, list_has_changed: bool = False) -> "Narrowing":
        """Returns how this actor's selectors narrow a plan. Only `behind` opens Redis."""
        from executor.planfile.checks.selection import Narrowing

        return Narrowing(
            criteria,
            lambda name, version, ids: self.system.engine.versions.behind(name, version, ids),
            self.permissions.has_tenant,
            list_has_changed,
        )

    def submit(
        self,
        checked: "CheckedPlan",
        key: object,
        submitter: str | None,
        *,
        hold: bool = False,
        override_freeze: str | None = None,
        override_window: str | None = None,
    ) -> str:
        """Enqueues the plan as an audited action, and returns its id. Raises NothingBehind."""
        # Callers pass numbers and UUIDs as keys too.
        key = None if key is None else str(key)
        reasons = {"override_freeze": override_freeze, "override_window": override_window}
        nothing: NothingBehind | None = None
        with self.audit(
            "submit", checked.definition.name, **checked.summary, key=key, hold=hold, **reasons
        ) as act:
            overrides = self._overrides(reasons)
            repeated = key is not None and self.engine.plans.keyed(key)
            if not repeated:
                self._tell_selection(checked)
            try:
                act.target = plan_id = self.enqueue(checked, key, submitter, hold=hold, overrides=overrides)
            except NothingBehind as error:
                # The action has not failed, so the error must not pass through the audit.
                nothing, act.message = error, str(error)
        if nothing:
            raise nothing
        self.warn(
            f"Warning: {warning}"
            for warning in [
                *checked.lacking,
                *self.requirement_warnings(checked, plan_id),
                *self._closure_warnings(checked, plan_id),
            ]
        )
        if repeated and self.entry_point is EntryPoint.CLI:
            self._tell(f"The plan with the key {key!r} already exists: {plan_id}. No new one was made.")
        return plan_id

    def requirement_warnings(self, checked: "CheckedPlan", plan_id: str | None = None) -> list[str]:
        """An actor with limits gets none, because they tell of every tenant's versions."""
        if self.permissions.limited or not checked.definition.requires:
            return []
        return list(requirement_warnings(self.engine, checked.definition, plan_id))

    def put_schedules(self, sources: Sequence[Source]) -> list[Schedule]:
        """Checks the schedules, and then creates or updates them as one audited action."""
        from executor.schedules.check import check_schedules, schedule_checks

        batch = check_schedules(sources, schedule_checks(self.settings, self.lazy.capabilities))
        with self.audit("schedule.add", names=[checked.spec.name for checked in batch]) as act:
            schedules = self.store_schedules(batch)
            act.note([schedule.id for schedule in schedules])
        self.warn(dict.fromkeys(f"Warning: {warning}" for source in sources for warning in source.warnings))
        return schedules

    # The next three make the change itself, and are called inside an `audit` block. A Celery request opens
    # that block before it checks its input, and uses it to skip what an earlier try has done.

    def enqueue(
        self,
        checked: "CheckedPlan",
        key: str | None,
        submitter: str | None,
        *,
        hold: bool = False,
        overrides: Mapping[str, object] | None = None,
    ) -> str:
        """Stores the plan, unless the key already has one. Returns the plan's id."""
        from executor.engine.submit import submit

        self.permissions.require_plan(checked)
        self.system.delivery.open_webhooks()
        plan_id = submit(
            self.engine, checked, key, self._submitter(submitter), hold=hold, overrides=overrides
        )
        if not self.finder.has_plan(plan_id):
            raise Refused(f"The key {key!r} belongs to a plan outside your limits.")
        return plan_id

    def store_schedules(self, batch: "Sequence[CheckedSchedule]") -> list[Schedule]:
        """Creates or updates each schedule. If one is outside the actor's limits, none is stored."""
        if self.permissions.limited:
            for checked in batch:
                self.permissions.require_schedule(checked.spec, has_plan=checked.plan is not None)
                if checked.plan is not None:
                    self.permissions.require_scheduled_plan(checked.plan)
        return manage.put(self.engine, batch, self.by)

    def change_schedules(
        self, chosen: str | ScheduleSelection, decide: Decide, reason: object
    ) -> list[Schedule]:
        """Changes the schedule with this id, or those of a selection whose state allows the change."""
        if isinstance(chosen, str):
            return [manage.change(self.engine, chosen, decide, self.by, reason)]
        return manage.change_all(self.engine, chosen, decide, self.by, reason)

    def _overrides(self, reasons: dict[str, str | None]) -> dict[str, object]:
        """Checks a submission's overrides. That of the freezes is for those that exist now."""
        if not (overrides := read_arguments(Overrides, reasons).model_dump(exclude_none=True)):
            return {}
        self.require_may_override()
        if "override_freeze" in overrides and (freezes := read_freezes(self.system.connection)):
            overrides["overridden_freezes"] = [freeze.id for freeze in freezes]
        return overrides

    def _tell_selection(self, checked: "CheckedPlan") -> None:
        """Says what the selectors have made of the plan, before it starts."""
        if checked.selection and checked.tenants and self.entry_point is EntryPoint.CLI:
            self._tell(f"{checked.selection.text}.")
        self.warn(f"Warning: {warning}" for warning in checked.selection_warnings)

    def _closure_warnings(self, checked: "CheckedPlan", plan_id: str) -> Iterator[str]:
        record = self.engine.plans.get(plan_id)
        if record.plan.status.ended:
            return
        tenants = [tenant["id"] for tenant in checked.tenants]
        yield from freeze_warnings(record.closures.freezes, tenants, record.now)
        if not record.plan.override_window:
            yield from window_warnings(checked.windows, record.now)

    # Subclasses override the next five.

    def require_may_override(self) -> None:
        """Raises Denied if the actor may not override freezes and windows."""

    def _new_act(self, action: str, target: object, details: dict[str, object]) -> Act:
        return Act(self.by, self.entry_point, action, target, details)

    def _waiting_for_replicas(self) -> AbstractContextManager[None]:
        return confirmed(self.system.connection)

    def _submitter(self, name: str | None) -> "Submitter":
        from executor.engine.submit import Submitter

        # CI systems pass their trace on in these variables.
        inherited = Trace.read(os.environ.get("TRACEPARENT"), os.environ.get("TRACESTATE"))
        parent = None if self.system.tracer.in_span() else inherited
        return Submitter(self.by, name or self.settings.submitter or _user_name(), parent)

    def _tell(self, warning: str) -> None:
        log.warning("%s", warning)

    def _warn_of_private_redis(self) -> None:
        """Warns once, so that a user who forgot to name the shared Redis does not think it was changed."""
        if self.entry_point is not EntryPoint.CLI or self._has_warned_of_private_redis:
            return
        if self.system.store.kind is Kind.PRIVATE:
            self._has_warned_of_private_redis = True
            folder = folder_in(self.settings.home)
            self._tell(f"No Redis is configured, so this acts on the private one in {folder}.")


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return str(os.getuid())
