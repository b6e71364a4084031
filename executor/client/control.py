"""The client's actions on a plan, or on some of its Tasks."""

from contextlib import AbstractContextManager
from typing import TypedDict, Unpack

from executor.access.audit import Act
from executor.client.base import Base
from executor.domain.request import Action, Request
from executor.domain.values import listed
from executor.engine import actions
from executor.engine.selection import Selection, Tenants, select
from executor.engine.wait import Waiting, Watcher
from executor.status.views import PlanView


class Options(TypedDict, total=False):
    """What every action on a plan takes."""

    # Why, for its event.
    reason: str | None
    # Return only once the Tasks have ended or need a person. The next two are as in `Client.wait`.
    wait: bool
    timeout: float | None
    watch: Watcher | None


class Control(Base):
    def start(self, plan: str, **options: Unpack[Options]) -> PlanView:
        """Start a plan that was submitted with `hold`."""
        with self._audit(Action.START, plan, options) as act:
            whole = self._whole_plan(plan)
            act.target = whole.plan_id
            actions.act(self._engine, whole, self._request(Action.START, options))
        return self._report(whole, Action.START, options)

    def approve(self, plan: str, *, wave: str | None = None, **options: Unpack[Options]) -> PlanView:
        """Open the wave that waits. With `wave`, open no other."""
        with self._audit(Action.APPROVE, plan, options, wave=wave) as act:
            act.target = plan_id = self._whole_plan(plan).plan_id
            actions.approve(self._engine, plan_id, self._request(Action.APPROVE, options), wave)
        return self._report(select(self._engine, plan_id, wave=wave), Action.APPROVE, options)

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
        with self._audit(Action.UPDATE, plan, options, **values) as act:
            whole = self._whole_plan(plan)
            act.target = whole.plan_id
            actions.update(self._engine, whole.plan_id, self._request(Action.UPDATE, options), values)
        return self._report(whole, Action.UPDATE, options)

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
        force: bool = False,
        **options: Unpack[Options],
    ) -> PlanView:
        """End Tasks after their current stage, or with `terminate` at once. Nothing is undone.

        `force` also terminates, and frees a tenant whose step does not stop.
        """
        flags = {"terminate": terminate or force, "force": force}
        return self._control(Action.CANCEL, plan, tenants, wave, options, **flags)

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
        """Undo what was done. `force` goes over later changes, and does not wait for an overdue step."""
        return self._control(Action.ROLLBACK, plan, tenants, wave, options, force=force, terminate=terminate)

    def _control(
        self, action: Action, plan: str, tenants: Tenants, wave: str | None, options: Options, **flags: bool
    ) -> PlanView:
        names = None if tenants is None else listed(tenants)
        with self._audit(action, plan, options, tenants=names, wave=wave, **flags) as act:
            selection = self._actor.finder.select_to_control(plan, names, wave)
            is_one_task = selection.named and not names
            act.target = next(selection.task_ids) if is_one_task else selection.plan_id
            if action is Action.RETRY:
                self._actor.finder.require_may_retry(selection.plan_id)
            warnings = actions.act(self._engine, selection, self._request(action, options, **flags))
            self._actor.warn(warnings, act)
        return self._report(selection, action, options)

    def _audit(
        self, action: Action, plan: str, options: Options, **details: object
    ) -> AbstractContextManager[Act]:
        # Python does not check these. A misspelt `tenants` must not act on the whole plan.
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"{action}() got an unexpected keyword argument {min(unknown)!r}")
        return self._actor.audit(action, plan, reason=options.get("reason"), **details)

    def _request(self, action: Action, options: Options, **flags: bool) -> Request:
        return actions.ask(self._engine, action, self._actor.by, options.get("reason"), **flags)

    def _report(self, selection: Selection, action: Action, options: Options) -> PlanView:
        if not options.get("wait"):
            return self._describe(selection)
        waiting = Waiting(
            options.get("timeout"), options.get("watch"), until_quiet=action is Action.PAUSE, helps=True
        )
        return self._wait(selection, waiting)
