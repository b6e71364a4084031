"""The Python interface."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from executor.application.checking.plan import CheckedPlan
from executor.application.control import actions, dead_letters
from executor.application.control.selection import Selection, Tenants, select
from executor.application.history import replay as replays
from executor.application.history.graph import graph_chunks
from executor.application.history.subscription import Subscription
from executor.application.history.views import ArchiveView, ReplayView
from executor.application.looking.fleet import survey
from executor.application.looking.plans import describe_plan
from executor.application.looking.tasks import describe_dead_letters, describe_tasks
from executor.application.looking.views import (
    DeadLetterView,
    DiffView,
    EventView,
    PlanView,
    TaskView,
    TenantView,
    ValidationView,
)
from executor.application.looking.wait import Waiting, WaitTimeout, Watcher, describe_selection, wait
from executor.application.ports import Ports
from executor.domain.errors import BadInput, NotFound, Refused, Unreachable
from executor.domain.plan.waves import deal
from executor.domain.request import Action, Request
from executor.domain.states import TaskStatus
from executor.domain.task import plan_id_of
from executor.domain.values import check_count, nearest
from executor.infrastructure.celery.names import queue_for
from executor.infrastructure.doctor import (
    Finding,
    check_beat,
    check_fleet,
    check_quota,
    check_redis,
    check_subscriptions,
)
from executor.infrastructure.files.plan import FilePath, Spec, read_plan
from executor.infrastructure.ledger.catalog import Adverts
from executor.infrastructure.ledger.connection import chunks
from executor.schedules import Schedules
from executor.settings import Settings
from executor.subscriptions import Subscriptions
from executor.wiring.checking import check
from executor.wiring.schema import plan_schema
from executor.wiring.system import LazySystem, whoami

log = logging.getLogger(__name__)


class Options(TypedDict, total=False):
    """What every action on a plan takes."""

    # Why, for its event.
    reason: str | None
    # Return only once the Tasks have ended or need a person. The next two are as in `Client.wait`.
    wait: bool
    timeout: float | None
    watch: Watcher | None


class Client:
    """Submits, watches and controls plans; has `schedules` and `subscriptions`. Threads may share it.

    A `plan` argument is a plan's id, a unique prefix of it, or its name (the newest). Where `tenants` or
    `wave` can narrow it, it may also be one Task's id, or a Celery id of that Task.
    """

    def __init__(self, redis_url: str | None = None) -> None:
        self._settings = Settings.load(**({} if redis_url is None else {"redis_url": redis_url}))
        self._system = LazySystem(self._settings)
        self.schedules = Schedules(self._settings, self._system)
        self.subscriptions = Subscriptions(self._system)

    @property
    def redis_url(self) -> str:
        """Where the plans are kept. With no Redis configured, this starts the private one."""
        return self._system.get().store.url

    def validate(
        self,
        spec: Spec,
        *,
        vars: Mapping[str, Any] | None = None,
        tenants: FilePath | None = None,
        encoding: str | None = None,
    ) -> ValidationView:
        """Check a plan. Raises InvalidPlan with every problem. Redis is asked only for names unknown here."""
        checked = self._check(spec, vars, tenants, encoding, self._fleet_if_reachable)
        change = checked.change
        return ValidationView(
            name=change.name,
            version=change.version,
            stages=[stage.name for stage in change.stages],
            tenants=checked.tenants,
            waves={wave.name: wave.size for wave in deal(change.waves, checked.tenants)[0] if wave.name},
            warnings=checked.warnings,
        )

    def schema(self) -> dict[str, Any]:
        """The JSON Schema of a plan file, with the custom steps that are known here."""
        return plan_schema(self._settings)

    def submit(
        self,
        spec: Spec,
        *,
        key: str | None = None,
        vars: Mapping[str, Any] | None = None,
        tenants: FilePath | None = None,
        encoding: str | None = None,
        hold: bool = False,
        submitter: str | None = None,
    ) -> PlanView:
        """Enqueue a dict, a PlanSpec or a file. The same `key` gives the same plan. `hold` stops at READY."""
        checked = self._check(spec, vars, tenants, encoding, self._system.fleet)
        return self.status(self._system.get().submit(checked, key, submitter, hold=hold))

    def run(
        self,
        spec: Spec,
        *,
        key: str | None = None,
        vars: Mapping[str, Any] | None = None,
        tenants: FilePath | None = None,
        encoding: str | None = None,
        timeout: float | None = None,
        watch: Watcher | None = None,
        submitter: str | None = None,
    ) -> PlanView:
        """Submit and wait, with a worker of its own if none is running.

        A KeyboardInterrupt pauses the plan, and is raised once the running stages have ended.
        """
        checked = self._check(spec, vars, tenants, encoding, self._fleet_of_a_run)
        system = self._system.get(may_fall_back=True)
        system.check_workers(checked.change)
        whole = self._whole(system.submit(checked, key, submitter))
        with self._afresh_on_timeout(whole), system.local_worker.available():
            try:
                return self._wait(whole, Waiting(timeout, watch, until_quiet=True), start_worker=True)
            except KeyboardInterrupt:
                self._pause_on_interrupt(whole, watch)
                raise

    def diff(
        self,
        spec: Spec,
        *,
        vars: Mapping[str, Any] | None = None,
        tenants: FilePath | None = None,
        encoding: str | None = None,
    ) -> DiffView:
        """What the plan would write and send for each tenant. It has no effect."""
        checked = self._check(spec, vars, tenants, encoding, self._system.fleet)
        return self._system.get().diff(checked)

    def wait(
        self,
        plan: str,
        timeout: float | None = None,
        *,
        tenants: Tenants = None,
        wave: str | None = None,
        watch: Watcher | None = None,
    ) -> PlanView:
        """Wait until the plan ends or needs a person. `watch` sees it meanwhile. Raises WaitTimeout."""
        return self._wait(select(self._ports, plan, tenants, wave), Waiting(timeout, watch))

    def start(self, plan: str, **options: Unpack[Options]) -> PlanView:
        """Start a plan that was submitted with `hold`."""
        return self._control(Action.START, self._whole(plan), options)

    def approve(self, plan: str, *, wave: str | None = None, **options: Unpack[Options]) -> PlanView:
        """Open the wave that waits. With `wave`, open no other."""
        whole = self._whole(plan)
        request = self._ask(Action.APPROVE, options)
        actions.approve(self._ports, whole.plan_id, request, wave)
        return self._outcome(select(self._ports, whole.plan_id, wave=wave), Action.APPROVE, options)

    def update(
        self,
        plan: str,
        *,
        priority: str | None = None,
        max_concurrency: int | None = None,
        rate: str | None = None,
        max_failures: int | str | None = None,
        **options: Unpack[Options],
    ) -> PlanView:
        """A plan that its budget stopped goes on if the new budget has room. A `rate` of "none" lifts it."""
        whole = self._whole(plan)
        values = {
            "priority": priority,
            "max_concurrency": max_concurrency,
            "rate": rate,
            "max_failures": max_failures,
        }
        request = self._ask(Action.UPDATE, options)
        actions.update(self._ports, whole.plan_id, request, values)
        return self._outcome(whole, Action.UPDATE, options)

    def pause(
        self, plan: str, *, tenants: Tenants = None, wave: str | None = None, **options: Unpack[Options]
    ) -> PlanView:
        """Once this returns no new stage starts. With `wait`, none is running either."""
        return self._control(Action.PAUSE, select(self._ports, plan, tenants, wave), options)

    def resume(
        self, plan: str, *, tenants: Tenants = None, wave: str | None = None, **options: Unpack[Options]
    ) -> PlanView:
        """Tenants that were paused by name or by wave are resumed only in that way."""
        return self._control(Action.RESUME, select(self._ports, plan, tenants, wave), options)

    def cancel(
        self,
        plan: str,
        *,
        tenants: Tenants = None,
        wave: str | None = None,
        terminate: bool = False,
        **options: Unpack[Options],
    ) -> PlanView:
        """End Tasks after their current stage, or with `terminate` at once. Nothing is undone."""
        return self._control(
            Action.CANCEL, select(self._ports, plan, tenants, wave), options, terminate=terminate
        )

    revoke = cancel

    def retry(
        self,
        plan: str,
        *,
        tenants: Tenants = None,
        wave: str | None = None,
        from_start: bool = False,
        force: bool = False,
        **options: Unpack[Options],
    ) -> PlanView:
        """Go on with failed Tasks from their checkpoints, or with a rollback that failed."""
        chosen = select(self._ports, plan, tenants, wave)
        return self._control(Action.RETRY, chosen, options, from_start=from_start, force=force)

    def rollback(
        self,
        plan: str,
        *,
        tenants: Tenants = None,
        wave: str | None = None,
        force: bool = False,
        terminate: bool = False,
        **options: Unpack[Options],
    ) -> PlanView:
        """Undo what was done. `force` also undoes a tenant that has been changed since."""
        chosen = select(self._ports, plan, tenants, wave)
        return self._control(Action.ROLLBACK, chosen, options, force=force, terminate=terminate)

    def dead_letters(
        self, *ids: str, plan: str | None = None, code: str | None = None
    ) -> list[DeadLetterView]:
        """The Tasks that failed and wait for a person, by code and plan."""
        records = dead_letters.choose(self._ports, ids, plan, code)
        if ids and (task := next((it.task for it in records if not it.task.dead), None)):
            raise NotFound(
                f"{task.id} is no dead letter. It is {task.status}{', and dropped' * task.dropped}."
            )
        return list(describe_dead_letters(self._ports, records))

    def redrive(
        self,
        *ids: str,
        plan: str | None = None,
        code: str | None = None,
        from_start: bool = False,
        force: bool = False,
        reason: str | None = None,
        wait: bool = False,
    ) -> list[TaskView]:
        """Retry dead letters."""
        request = actions.ask(self._ports, Action.RETRY, whoami(), reason, from_start=from_start, force=force)
        return self._on_dead_letters(ids, plan, code, request, wait)

    def drop(
        self, *ids: str, plan: str | None = None, code: str | None = None, reason: str | None = None
    ) -> list[TaskView]:
        """Record that dead letters were dealt with by hand. Their Tasks keep their status."""
        return self._on_dead_letters(ids, plan, code, actions.ask(self._ports, Action.DROP, whoami(), reason))

    def status(self, plan: str, *, tenants: Tenants = None, wave: str | None = None) -> PlanView:
        return self._describe(select(self._ports, plan, tenants, wave))

    def plans(self, *, limit: int = 100) -> list[PlanView]:
        """The newest first."""
        system, found = self._system.get(), []
        for plan_id in system.plans.newest(limit):
            with suppress(NotFound):  # Its retention has just ended.
                found.append(describe_plan(system.ports, system.plans.get(plan_id)))
        return found

    def tasks(
        self, plan: str, *, status: str | None = None, tenants: Tenants = None, wave: str | None = None
    ) -> list[TaskView]:
        """By wave, and in the order of the plan's tenants."""
        if status is not None and status.upper() not in TaskStatus.__members__:
            raise BadInput(f"{status!r} is not a Task's status; {nearest(status.upper(), TaskStatus)}")
        tasks = self._tasks(select(self._ports, plan, tenants, wave))
        return [task for task in tasks if status is None or task.status == status.upper()]

    def tenant(self, tenant: str) -> TenantView:
        """Who holds a tenant, and its Task in each plan that is kept."""
        system = self._system.get()
        tasks = list(describe_tasks(system.ports, system.tasks.of_tenant(tenant)))
        if not tasks:
            raise NotFound(f"No plan has the tenant {tenant!r}.")
        holder = system.tasks.holders([tenant]).get(tenant)
        return TenantView(id=tenant, held_by=holder and plan_id_of(holder), tasks=tasks)

    def events(self, plan: str | None = None, *, follow: bool = False) -> Iterator[EventView]:
        """A plan's history, or the recent events of all plans and schedules. `follow` lasts to its end."""
        history = self._system.get().history
        if plan is None:
            return history.of_all(follow)
        plan_id = self._whole(plan).plan_id
        return self._follow(plan_id) if follow else history.of_plan(plan_id)

    def subscribe(
        self,
        name: str,
        types: str | Iterable[str] | None = None,
        *,
        from_start: bool = False,
        retry: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> Subscription:
        """A consumer of the durable subscription with this name, which is made now unless it exists.

        A new one reads from now on, or with `from_start` from the oldest event on the feed. The iteration
        ends after `timeout` seconds without an event.
        """
        wanted = [types] if isinstance(types, str) else list(types or ())
        if types is not None and not wanted:
            raise BadInput("The list of types is empty. For all of them, give none.")
        return self._system.get().delivery.subscribe(name, wanted, from_start, retry or {}, timeout)

    def replay(self, plan: str, *, until: datetime | None = None, repair: bool = False) -> ReplayView:
        """Rebuild a plan from its events, and compare. `until` is UTC unless it has a zone."""
        if until and repair:
            raise BadInput("A repair takes all of the events: one up to a time would call done work undone.")
        system = self._system.get()
        # Not by its state, which may be what is damaged.
        plan_id = system.plans.find(plan)
        if repair:
            return replays.repair(system.ports, system.copies, plan_id, whoami())
        then = until and until.replace(tzinfo=until.tzinfo or UTC).astimezone(UTC)
        return replays.replay(system.ports, system.copies, plan_id, then)

    def export(
        self, plan: str, *, format: str = "jsonl", chunk_size: int = 10_000
    ) -> Iterator[list[dict[str, Any]]]:
        """A plan's history in chunks of rows: its events; or for `neo4j`, nodes and relationships."""
        events, size = self.events(plan), check_count("chunk_size", chunk_size)
        if format.lower() == "neo4j":
            namespace = self._settings.namespace
            return graph_chunks(events, lambda route, undo: queue_for(namespace, route, undo=undo), size)
        if format.lower() != "jsonl":
            raise BadInput(f"{format!r} is not a format; {nearest(format.lower(), ('jsonl', 'neo4j'))}")
        return chunks((event.model_dump(mode="json") for event in events), size)

    def archive(
        self, *plans: str, older_than: float | None = None, to: FilePath | None = None
    ) -> list[ArchiveView]:
        """Move these plans to files, or else all that ended at least `older_than` seconds ago."""
        system = self._system.get()
        archives, folder = system.archives(), Path(to or self._settings.home / "archive")
        named = [archives.check(self._whole(plan).plan_id).plan.id for plan in plans]
        chosen = dict.fromkeys(named) if plans else reversed(system.plans.newest(None))
        return list(archives.archive_all(chosen, older_than or 0, folder, whoami()))

    def restore(self, file: FilePath) -> PlanView:
        """Bring back an archived plan. One that is there already stays as it is."""
        return self.status(self._system.get().archives().restore(Path(file), whoami()))

    def doctor(self) -> list[Finding]:
        system = self._system.get()
        return [
            *check_redis(system.connection, system.store.kind),
            *check_fleet(survey(system.ports), system.backlog.dead_letters(), system.copies.drifted()),
            *check_quota(system.census.quotas(), system.census.unfinished(["tasks"])["tasks"]),
            *check_subscriptions(self.subscriptions.list(), self._settings.feed_length),
            *check_beat(system.schedules),
        ]

    def close(self) -> None:
        """Let go of Redis. The private one stops when nothing else uses it; `memory://` forgets all."""
        self._system.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def _ports(self) -> Ports:
        return self._system.get().ports

    def _check(
        self,
        spec: Spec,
        vars: Mapping[str, Any] | None,
        tenants: FilePath | None,
        encoding: str | None,
        fleet: Callable[[], Adverts | None],
    ) -> CheckedPlan:
        return check(read_plan(spec, tenants, encoding), vars or {}, self._settings, fleet)

    def _fleet_if_reachable(self) -> Adverts | None:
        try:
            return self._system.fleet()
        except Unreachable as error:
            log.warning("What the workers have is not known. %s", error)
            return None

    def _fleet_of_a_run(self) -> Adverts:
        """With no worker running, the one that is started has only what is known here."""
        system = self._system.get(may_fall_back=True)
        return system.catalog.read() if system.backlog.workers() else {}

    def _whole(self, plan: str) -> Selection:
        if not (selection := select(self._ports, plan)).whole:
            raise BadInput(f"{plan} is one Task. This takes a plan: {selection.plan_id}.")
        return selection

    def _describe(self, selection: Selection) -> PlanView:
        return describe_selection(self._ports, self._ports.plans.get(selection.plan_id), selection)

    def _tasks(self, selection: Selection) -> Iterator[TaskView]:
        return describe_tasks(self._ports, self._ports.tasks.read(selection.task_ids))

    def _control(self, action: Action, selection: Selection, options: Options, **flags: bool) -> PlanView:
        actions.act(self._ports, selection, self._ask(action, options, **flags))
        return self._outcome(selection, action, options)

    def _ask(self, action: Action, options: Options, **flags: bool) -> Request:
        # Python does not check these. A misspelt `tenants` must not act on the whole plan.
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"{action}() got an unexpected keyword argument {min(unknown)!r}")
        return actions.ask(self._ports, action, whoami(), options.get("reason"), **flags)

    def _outcome(self, selection: Selection, action: Action, options: Options) -> PlanView:
        if not options.get("wait"):
            return self._describe(selection)
        waiting = Waiting(options.get("timeout"), options.get("watch"), action is Action.PAUSE, helps=True)
        return self._wait(selection, waiting)

    def _on_dead_letters(
        self, ids: Sequence[str], plan: str | None, code: str | None, request: Request, wait: bool = False
    ) -> list[TaskView]:
        if not ids and plan is None and code is None:
            raise BadInput("Choose dead letters by id, plan or code.")
        records = dead_letters.choose(self._ports, ids, plan, code)
        selections = dead_letters.act_on(self._ports, records, request, named=bool(ids))
        with self._system.get().local_worker.available():
            for selection in selections if wait else ():
                self._wait(selection, Waiting())
        return [task for selection in selections for task in self._tasks(selection)]

    @contextmanager
    def _afresh_on_timeout(self, selection: Selection) -> Iterator[None]:
        """A worker that was started for the wait ends its running stages as it stops."""
        try:
            yield
        except WaitTimeout:
            raise WaitTimeout(self._describe(selection)) from None

    def _wait(self, selection: Selection, waiting: Waiting, *, start_worker: bool = False) -> PlanView:
        system = self._system.get()
        with self._afresh_on_timeout(selection), system.workers_on_demand(always=start_worker) as provide:
            return wait(system.ports, selection, waiting, provide)

    def _follow(self, plan_id: str) -> Iterator[EventView]:
        system = self._system.get()
        with system.workers_on_demand() as provide:
            yield from system.history.follow_plan(plan_id, provide)

    def _pause_on_interrupt(self, whole: Selection, watch: Watcher | None) -> None:
        try:
            try:
                self.pause(whole.plan_id, reason="interrupted")
                log.warning(
                    "Paused. Running stages end first; another Ctrl-C leaves them to the next worker."
                )
            except Refused:
                log.warning("It is already ending. Another Ctrl-C leaves the rest to the next worker.")
            self._wait(whole, Waiting(None, watch, until_quiet=True), start_worker=True)
        except KeyboardInterrupt:
            self._system.get().local_worker.kill()
