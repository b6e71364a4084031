"""Who acts, through which door, and within what limits."""

import getpass
import logging
import os
import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from executor.access.audit import Act, EntryPoint
from executor.access.audit_log import audited
from executor.access.finder import Finder
from executor.access.permissions import Permissions
from executor.client.system import LazySystem, System
from executor.domain.errors import Refused
from executor.domain.schedule.state import Schedule
from executor.domain.source import Source
from executor.domain.trace import Trace
from executor.engine.submit import Submitter, submit
from executor.ledger.replicas import confirmed
from executor.local.private import folder_in
from executor.local.store import Kind
from executor.planfile.checks.plan import CheckedPlan
from executor.schedules import manage
from executor.schedules.check import check_schedules, schedule_checks
from executor.schedules.engine import ScheduleEngine
from executor.settings import Settings

log = logging.getLogger(__name__)


class Actor:
    """Whoever runs this process. Access to Redis is full access, so it has no limits."""

    permissions = Permissions()

    def __init__(self, lazy: LazySystem, entry_point: EntryPoint) -> None:
        self.lazy, self.entry_point = lazy, entry_point
        self._has_named_store = False

    @property
    def by(self) -> str:
        return f"{_user()}@{socket.gethostname()}"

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
        return self.finder.engine

    @contextmanager
    def audit(self, action: str, target: object = None, /, **details: object) -> Iterator[Act]:
        act = Act(self.by, self.entry_point, action, target, details)
        self._name_private_store()
        with confirmed(self.system.connection), audited(self.system.audit, act):
            yield act

    def warn(self, warnings: Iterable[str], act: Act | None = None) -> None:
        for warning in warnings:
            self._tell(warning)
            if act:
                act.message = f"{act.message}\n{warning}" if act.message else warning

    def submit(self, checked: CheckedPlan, key: object, submitter: str | None, *, hold: bool = False) -> str:
        """Callers pass numbers and UUIDs as keys too."""
        key = None if key is None else str(key)
        with self.audit("submit", checked.definition.name, **checked.summary, key=key, hold=hold) as act:
            self.permissions.require_plan(checked)
            self.system.delivery.open_webhooks()
            repeated = self.entry_point is EntryPoint.CLI and key is not None and self.engine.plans.keyed(key)
            plan_id = submit(self.engine, checked, key, self._submitter(submitter), hold=hold)
            if not self.finder.has_plan(plan_id):
                raise Refused(f"The key {key!r} belongs to a plan outside your limits.")
            act.target = plan_id
        if repeated:
            self._tell(f"The plan with the key {key!r} already exists: {plan_id}. No new one was made.")
        return plan_id

    def put_schedules(self, sources: Sequence[Source]) -> list[Schedule]:
        batch = check_schedules(sources, schedule_checks(self.settings, self.lazy.capabilities))
        with self.audit("schedule.add", names=[it.spec.name for it in batch]) as act:
            for it in batch if self.permissions.limited else ():
                self.permissions.require_schedule(it.spec, has_plan=it.plan is not None)
                if it.plan is not None:
                    self.permissions.require_scheduled_plan(it.plan)
            schedules = manage.put(self.engine, batch, self.by)
            act.note([it.id for it in schedules])
        self.warn(dict.fromkeys(f"Warning: {it}" for source in sources for it in source.warnings))
        return schedules

    def _submitter(self, name: str | None) -> Submitter:
        # CI systems pass their trace on in these variables.
        inherited = Trace.read(os.environ.get("TRACEPARENT"), os.environ.get("TRACESTATE"))
        parent = None if self.system.tracer.in_span() else inherited
        return Submitter(self.by, name or self.settings.submitter or _user(), parent)

    def _name_private_store(self) -> None:
        """Whoever has forgotten to name the shared Redis must not think that the change was made there."""
        if (
            self.entry_point is EntryPoint.CLI
            and self.system.store.kind is Kind.PRIVATE
            and not self._has_named_store
        ):
            self._has_named_store = True
            folder = folder_in(self.settings.home)
            self._tell(f"No Redis is configured, so this acts on the private one in {folder}.")

    def _tell(self, warning: str) -> None:
        log.warning("%s", warning)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return str(os.getuid())
