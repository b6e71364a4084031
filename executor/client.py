"""The Python interface."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Self

from executor.application import control
from executor.application.status import describe_plan, describe_tasks
from executor.application.submit import submit
from executor.application.views import EventView, PlanView, TaskView, TenantView, ValidationView
from executor.application.wait import WaitTimeout, Watcher, wait
from executor.domain.errors import BadInput, NotFound, Refused
from executor.domain.states import TaskStatus
from executor.domain.task import plan_id_of, task_id
from executor.domain.values import nearest
from executor.infrastructure.doctor import Finding, check_fleet, check_redis
from executor.infrastructure.files.plan import FilePath, Spec, read_plan
from executor.settings import Settings
from executor.wiring import LazySystem, check, whoami

log = logging.getLogger(__name__)


class Client:
    """Submits, watches and controls plans. Safe to share between threads.

    A `plan` argument is a plan's id, a unique prefix of it, or its name (the newest).
    """

    def __init__(self, redis_url: str | None = None) -> None:
        self._settings = Settings.load(**({} if redis_url is None else {"redis_url": redis_url}))
        self._system = LazySystem(self._settings)

    @property
    def redis_url(self) -> str:
        """Where the plans are kept. With no Redis configured, this starts the private one."""
        return self._system.get().store.url

    def validate(
        self, spec: Spec, *, vars: Mapping[str, Any] | None = None, tenants: FilePath | None = None
    ) -> ValidationView:
        """Check a plan, without Redis. Raises InvalidPlan with every problem."""
        checked = check(read_plan(spec, tenants), vars or {}, self._settings)
        change = checked.change
        stages = [stage.name for stage in change.stages]
        return ValidationView(
            name=change.name, version=change.version, stages=stages, tenants=checked.tenants
        )

    def submit(
        self,
        spec: Spec,
        *,
        key: str | None = None,
        vars: Mapping[str, Any] | None = None,
        tenants: FilePath | None = None,
    ) -> PlanView:
        """Enqueue a dict, a PlanSpec or a file. The same `key` returns the same plan."""
        checked = check(read_plan(spec, tenants), vars or {}, self._settings)
        return self.status(submit(self._system.get().ports, checked, _as_key(key), whoami()))

    def run(
        self,
        spec: Spec,
        *,
        key: str | None = None,
        vars: Mapping[str, Any] | None = None,
        tenants: FilePath | None = None,
        timeout: float | None = None,
        watch: Watcher | None = None,
    ) -> PlanView:
        """Submit and wait, with a worker of its own if none is running.

        A KeyboardInterrupt pauses the plan, and is raised once the running stages have ended.
        """
        checked = check(read_plan(spec, tenants), vars or {}, self._settings)
        system = self._system.get(may_fall_back=True)
        system.check_secrets(checked.change)
        plan_id = submit(system.ports, checked, _as_key(key), whoami())
        with self._afresh_on_timeout(), system.local_worker.available():
            try:
                return self._wait(plan_id, timeout, watch, start_worker=True, until_quiet=True)
            except KeyboardInterrupt:
                self._pause_on_interrupt(plan_id, watch)
                raise

    def wait(self, plan: str, timeout: float | None = None, *, watch: Watcher | None = None) -> PlanView:
        """Wait until the plan ends or needs a person. `watch` sees it meanwhile. Raises WaitTimeout."""
        with self._afresh_on_timeout():
            return self._wait(self._find(plan), timeout, watch)

    def pause(self, plan: str, *, reason: str | None = None, wait: bool = False) -> PlanView:
        """Once this returns no new stage starts. With `wait`, none is running either."""
        plan_id = self._find(plan)
        control.pause(self._system.get().ports, plan_id, whoami(), reason)
        return self._wait(plan_id, None, None, until_quiet=True) if wait else self.status(plan_id)

    def resume(self, plan: str, *, reason: str | None = None) -> PlanView:
        plan_id = self._find(plan)
        control.resume(self._system.get().ports, plan_id, whoami(), reason)
        return self.status(plan_id)

    def status(self, plan: str) -> PlanView:
        ports = self._system.get().ports
        return describe_plan(ports, ports.plans.get(self._find(plan)))

    def plans(self, *, limit: int = 100) -> list[PlanView]:
        """The newest first."""
        system, found = self._system.get(), []
        for plan_id in system.plans.newest(limit):
            with suppress(NotFound):  # Its retention has just ended.
                found.append(describe_plan(system.ports, system.plans.get(plan_id)))
        return found

    def tasks(self, plan: str, *, status: str | None = None) -> list[TaskView]:
        """In the order of the plan's tenants."""
        if status is not None and status.upper() not in TaskStatus.__members__:
            raise BadInput(f"{status!r} is not a Task's status; {nearest(status.upper(), TaskStatus)}")
        system, plan_id = self._system.get(), self._find(plan)
        records = system.tasks.read(
            task_id(plan_id, at) for at in range(system.plans.get(plan_id).plan.total)
        )
        chosen = (record for record in records if status is None or record.task.status == status.upper())
        return list(describe_tasks(system.ports, chosen, self._settings.checkpoint_ttl))

    def tenant(self, tenant: str) -> TenantView:
        """Who holds a tenant, and its Task in each plan that is kept."""
        system = self._system.get()
        tasks = list(
            describe_tasks(system.ports, system.tasks.of_tenant(tenant), self._settings.checkpoint_ttl)
        )
        if not tasks:
            raise NotFound(f"No plan has the tenant {tenant!r}.")
        holder = system.tasks.holders([tenant]).get(tenant)
        return TenantView(id=tenant, held_by=holder and plan_id_of(holder), tasks=tasks)

    def events(self, plan: str | None = None, *, follow: bool = False) -> Iterator[EventView]:
        """A plan's history, or the recent events of all plans. `follow` lasts until the plan ends."""
        history = self._system.get().history
        if plan is None:
            return history.of_all(follow)
        return self._follow(self._find(plan)) if follow else history.of_plan(self._find(plan))

    def doctor(self) -> list[Finding]:
        system = self._system.get()
        return [*check_redis(system.connection, system.store.kind), *check_fleet(system.backlog)]

    def close(self) -> None:
        """Let go of Redis. The private one stops when nothing else uses it; `memory://` forgets all."""
        self._system.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _find(self, plan: str) -> str:
        if not isinstance(plan, str):
            raise BadInput(f"Name a plan by its id or name, not by a {type(plan).__name__}.")
        return self._system.get().plans.find(plan)

    @contextmanager
    def _afresh_on_timeout(self) -> Iterator[None]:
        """A worker that was started for the wait ends its running stages as it stops."""
        try:
            yield
        except WaitTimeout as timeout:
            raise WaitTimeout(self.status(timeout.plan.id)) from None

    def _wait(
        self,
        plan_id: str,
        timeout: float | None,
        watch: Watcher | None,
        *,
        start_worker: bool = False,
        until_quiet: bool = False,
    ) -> PlanView:
        system = self._system.get()
        with system.workers_on_demand(always=start_worker) as provide:
            return wait(system.ports, plan_id, timeout, watch, provide, until_quiet=until_quiet)

    def _follow(self, plan_id: str) -> Iterator[EventView]:
        system = self._system.get()
        with system.workers_on_demand() as provide:
            yield from system.history.follow_plan(plan_id, provide)

    def _pause_on_interrupt(self, plan_id: str, watch: Watcher | None) -> None:
        try:
            with suppress(Refused):  # It has just ended.
                self.pause(plan_id, reason="interrupted")
                log.warning(
                    "Paused. Running stages end first; another Ctrl-C leaves them to the next worker."
                )
            self._wait(plan_id, None, watch, start_worker=True, until_quiet=True)
        except KeyboardInterrupt:
            self._system.get().local_worker.kill()


def _as_key(key: object) -> str | None:
    """Callers pass numbers and UUIDs too."""
    return None if key is None else str(key)
