"""The Python interface."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from executor.admin import Audit, Tokens
from executor.application.access import lists
from executor.application.access.audit import Act, Door
from executor.application.checking.plan import CheckedPlan
from executor.application.control import actions, dead_letters
from executor.application.control.selection import Selection, Tenants, select
from executor.application.history import replay as replays
from executor.application.history.graph import graph_chunks
from executor.application.history.subscription import Subscription
from executor.application.history.views import ArchiveView, ReplayView
from executor.application.looking.fleet import survey
from executor.application.looking.tasks import describe_dead_letters, describe_tasks
from executor.application.looking.validation import describe_checked
from executor.application.looking.views import (
    DeadLetterView,
    DiffView,
    EventView,
    PlanView,
    TaskView,
    TenantView,
    ValidationView,
)
from executor.application.looking.wait import Waiting, WaitTimeout, Watcher, wait
from executor.application.ports import Ports
from executor.domain.errors import BadInput, NotFound, Refused, Unreachable
from executor.domain.request import Action, Request
from executor.domain.values import check_count, listed, nearest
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
from executor.wiring.actor import Actor
from executor.wiring.checking import check
from executor.wiring.schema import plan_schema
from executor.wiring.system import LazySystem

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
    """Submits, watches and controls plans. Threads may share it.

    It also has `schedules`, `subscriptions`, `tokens` and `audit`.

    A `plan` argument is a plan's id, a unique prefix of it, or its name (the newest). Where `tenants` or
    `wave` can narrow it, it may also be one Task's id, or a Celery id of that Task.
    """

    _door = Door.PYTHON

    def __init__(self, redis_url: str | None = None) -> None:
        settings = Settings.load(**({} if redis_url is None else {"redis_url": redis_url}))
        self._act_as(Actor(LazySystem(settings), self._door))

    def _act_as(self, actor: Actor) -> None:
        self._actor, self._settings, self._system = actor, actor.settings, actor.lazy
        self.schedules, self.subscriptions = Schedules(actor), Subscriptions(actor)
        self.tokens, self.audit = Tokens(actor), Audit(actor)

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
        return describe_checked(self._check(spec, vars, tenants, encoding, self._fleet_if_reachable))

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
        return self.status(self._actor.submit(checked, key, submitter, hold=hold))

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
        whole = self._whole(self._actor.submit(checked, key, submitter))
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
        with self._asking(Action.START, plan, options) as act:
            act.target = (whole := self._whole(plan)).plan_id
            actions.act(self._ports, whole, self._ask(Action.START, options))
        return self._outcome(whole, Action.START, options)

    def approve(self, plan: str, *, wave: str | None = None, **options: Unpack[Options]) -> PlanView:
        """Open the wave that waits. With `wave`, open no other."""
        with self._asking(Action.APPROVE, plan, options, wave=wave) as act:
            act.target = plan_id = self._whole(plan).plan_id
            actions.approve(self._ports, plan_id, self._ask(Action.APPROVE, options), wave)
        return self._outcome(select(self._ports, plan_id, wave=wave), Action.APPROVE, options)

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
        values = {
            "priority": priority,
            "max_concurrency": max_concurrency,
            "rate": rate,
            "max_failures": max_failures,
        }
        with self._asking(Action.UPDATE, plan, options, **values) as act:
            act.target = (whole := self._whole(plan)).plan_id
            actions.update(self._ports, whole.plan_id, self._ask(Action.UPDATE, options), values)
        return self._outcome(whole, Action.UPDATE, options)

    def pause(
        self, plan: str, *, tenants: Tenants = None, wave: str | None = None, **options: Unpack[Options]
    ) -> PlanView:
        """Once this returns no new stage starts. With `wait`, none is running either."""
        return self._control(Action.PAUSE, plan, tenants, wave, options)

    def resume(
        self, plan: str, *, tenants: Tenants = None, wave: str | None = None, **options: Unpack[Options]
    ) -> PlanView:
        """Tenants that were paused by name or by wave are resumed only in that way."""
        return self._control(Action.RESUME, plan, tenants, wave, options)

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
        return self._control(Action.CANCEL, plan, tenants, wave, options, terminate=terminate)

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
        return self._control(Action.RETRY, plan, tenants, wave, options, from_start=from_start, force=force)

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
        return self._control(Action.ROLLBACK, plan, tenants, wave, options, force=force, terminate=terminate)

    def dead_letters(
        self, *ids: str, plan: str | None = None, code: str | None = None
    ) -> list[DeadLetterView]:
        """The Tasks that failed and wait for a person, by code and plan."""
        records = self._actor.scope.dead_letters(ids, plan, code)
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
        flags = {"from_start": from_start, "force": force}
        return self._on_dead_letters(Action.RETRY, ids, plan, code, reason, wait, **flags)

    def drop(
        self, *ids: str, plan: str | None = None, code: str | None = None, reason: str | None = None
    ) -> list[TaskView]:
        """Record that dead letters were dealt with by hand. Their Tasks keep their status."""
        return self._on_dead_letters(Action.DROP, ids, plan, code, reason, wait=False)

    def status(self, plan: str, *, tenants: Tenants = None, wave: str | None = None) -> PlanView:
        return self._describe(self._actor.scope.select(plan, tenants, wave))

    def plans(self, *, limit: int = 100) -> list[PlanView]:
        """The newest first."""
        return [plan for _, plan in islice(lists.plans(self._actor.scope), limit)]

    def tasks(
        self, plan: str, *, status: str | None = None, tenants: Tenants = None, wave: str | None = None
    ) -> list[TaskView]:
        """By wave, and in the order of the plan's tenants."""
        scope = self._actor.scope
        return [task for _, task in lists.tasks(scope, scope.select(plan, tenants, wave), status)]

    def tenant(self, tenant: str) -> TenantView:
        """Who holds a tenant, and its Task in each plan that is kept."""
        tasks = [task for _, task in lists.tasks_of_tenant(self._actor.scope, tenant)]
        return lists.tenant(self._actor.scope, tenant, tasks)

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
        wanted = [] if types is None else listed(types)
        if types is not None and not wanted:
            raise BadInput("The list of types is empty. For all of them, give none.")
        # A consumer that only comes back changes nothing.
        delivery = self._system.get().delivery
        is_new = name not in delivery.names()
        with (
            self._actor.audit("subscription.create", name, types=wanted or None) if is_new else nullcontext()
        ):
            return delivery.subscribe(name, wanted, from_start, retry or {}, timeout)

    def replay(self, plan: str, *, until: datetime | None = None, repair: bool = False) -> ReplayView:
        """Rebuild a plan from its events, and compare. `until` is UTC unless it has a zone."""
        if until and repair:
            raise BadInput("A repair takes all of the events: one up to a time would call done work undone.")
        system = self._system.get()
        # Not by its state, which may be what is damaged.
        if repair:
            with self._actor.audit("repair", plan) as act:
                act.target = plan_id = system.plans.find(plan)
                return replays.repair(system.ports, system.copies, plan_id, self._actor.by)
        then = until and until.replace(tzinfo=until.tzinfo or UTC).astimezone(UTC)
        return replays.replay(system.ports, system.copies, system.plans.find(plan), then)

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
        with self._actor.audit("archive", folder, plans=plans or None, older_than=older_than) as act:
            named = [archives.check(self._whole(plan).plan_id).plan.id for plan in plans]
            chosen = dict.fromkeys(named) if plans else [id for _, id in system.plans.newest()][::-1]
            views = list(archives.archive_all(chosen, older_than or 0, folder, self._actor.by))
            act.details["archived"] = [it.id for it in views if not it.error]
        return views

    def restore(self, file: FilePath) -> PlanView:
        """Bring back an archived plan. One that is there already stays as it is."""
        with self._actor.audit("restore", file=file) as act:
            act.target = plan_id = self._system.get().archives().restore(Path(file), self._actor.by)
        return self.status(plan_id)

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
        return self._actor.ports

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
        if not (selection := self._actor.scope.select_to_control(plan)).whole:
            raise BadInput(f"{plan} is one Task. This takes a plan: {selection.plan_id}.")
        return selection

    def _describe(self, selection: Selection) -> PlanView:
        return self._actor.scope.describe(selection)

    def _tasks(self, selection: Selection) -> Iterator[TaskView]:
        return describe_tasks(self._ports, self._ports.tasks.read(selection.task_ids))

    def _control(
        self, action: Action, plan: str, tenants: Tenants, wave: str | None, options: Options, **flags: bool
    ) -> PlanView:
        names = None if tenants is None else listed(tenants)
        with self._asking(action, plan, options, tenants=names, wave=wave, **flags) as act:
            selection = self._actor.scope.select_to_control(plan, names, wave)
            act.target = next(selection.task_ids) if selection.named and not names else selection.plan_id
            if action is Action.RETRY:
                self._actor.scope.require_may_retry(selection.plan_id)
            self._actor.warn(actions.act(self._ports, selection, self._ask(action, options, **flags)), act)
        return self._outcome(selection, action, options)

    def _asking(
        self, action: Action, plan: str, options: Options, **details: object
    ) -> AbstractContextManager[Act]:
        # Python does not check these. A misspelt `tenants` must not act on the whole plan.
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"{action}() got an unexpected keyword argument {min(unknown)!r}")
        return self._actor.audit(action, plan, reason=options.get("reason"), **details)

    def _ask(self, action: Action, options: Options, **flags: bool) -> Request:
        return actions.ask(self._ports, action, self._actor.by, options.get("reason"), **flags)

    def _outcome(self, selection: Selection, action: Action, options: Options) -> PlanView:
        if not options.get("wait"):
            return self._describe(selection)
        waiting = Waiting(options.get("timeout"), options.get("watch"), action is Action.PAUSE, helps=True)
        return self._wait(selection, waiting)

    def _on_dead_letters(
        self,
        action: Action,
        ids: Sequence[str],
        plan: str | None,
        code: str | None,
        reason: str | None,
        wait: bool,
        **flags: bool,
    ) -> list[TaskView]:
        name = "redrive" if action is Action.RETRY else action
        with self._actor.audit(name, plan, ids=ids or None, code=code, reason=reason, **flags) as act:
            if not ids and plan is None and code is None:
                raise BadInput("Choose dead letters by id, plan or code.")
            request = self._ask(action, {"reason": reason}, **flags)
            records = self._actor.scope.dead_letters(ids, plan, code)
            for plan_id in {it.task.plan_id for it in records if action is Action.RETRY}:
                self._actor.scope.require_may_retry(plan_id)
            verdict = dead_letters.act_on(self._ports, records, request, named=bool(ids))
            act.details["ids"] = sorted(verdict.accepted)
            self._actor.warn(verdict.left_out, act)
        selections = dead_letters.by_plan(verdict.accepted)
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
