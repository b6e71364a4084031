"""The client's actions on a plan, or on some of its Tasks."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from typing import TypedDict, Unpack

from executor.access.audit import Act
from executor.access.consequences import preview, require_as_shown
from executor.client.base import Base
from executor.domain.errors import BadInput, NotFound, Refused
from executor.domain.hook import Hook
from executor.domain.request import Action, Request
from executor.domain.values import listed, nearest
from executor.engine import actions, dead_letters
from executor.engine.selection import Selection, Tenants, select
from executor.engine.wait import Waiting, Watcher
from executor.status.consequences import Consequences
from executor.status.views import PlanView


class Options(TypedDict, total=False):
    """The keywords that every action on a plan takes."""

    # Why the action was taken. Its event and its audit entry record this.
    reason: str | None
    # The `stamp` of a `preview`. The action is refused if it no longer applies, or more would now follow.
    expect: str | None
    # Whether to return only once the Tasks have ended or need a person.
    wait: bool
    # These two are the arguments of `Client.wait`.
    timeout: float | None
    watch: Watcher | None


class Control(Base):
    """An action is stored before its method returns, even if every worker is down.

    Without `tenants` or `wave`, it applies to the whole plan. `tenants` is a list of ids: if the action is
    not allowed for one of them, nothing changes. `wave` selects the wave's Tasks for which it is allowed.
    """

    def start(self, plan: str, **options: Unpack[Options]) -> PlanView:
        """Starts a plan that was submitted with `hold`."""
        with self._audit(Action.START, plan, options) as act:
            whole = self._whole_plan(plan)
            act.target = whole.plan_id
            actions.act(self._engine, whole, self._request(Action.START, whole, options))
        return self._report(whole, Action.START, options)

    def approve(self, plan: str, *, wave: str | None = None, **options: Unpack[Options]) -> PlanView:
        """Opens the wave that is waiting for approval.

        Name the `wave` in scripts, so that a repeated call cannot open the next one too.
        """
        with self._audit(Action.APPROVE, plan, options, wave=wave) as act:
            whole = self._whole_plan(plan)
            act.target = plan_id = whole.plan_id
            try:
                actions.approve(self._engine, plan_id, self._request(Action.APPROVE, whole, options), wave)
            except Refused as refusal:
                if older := self._older_plan_to_approve(plan, plan_id):
                    hint = f"A name means its newest plan. The older plan {older} waits for approval."
                    raise Refused(f"{refusal} {hint}") from None
                raise
        # A gate may still fail a wave whose Tasks have all completed, so a gated plan is reported whole.
        is_gated = Hook.GATES in self._engine.plans.get(plan_id).plan.hooks.declared
        return self._report(
            select(self._engine, plan_id, wave=None if is_gated else wave), Action.APPROVE, options
        )

    def _older_plan_to_approve(self, name: str, newest_id: str) -> str | None:
        for _, plan_id in self._engine.plans.newest(name):
            with suppress(NotFound):
                plan = self._engine.plans.get(plan_id).plan
                waits = not plan.status.ended and (plan.awaiting or plan.held_by_gate)
                if waits and self._actor.finder.has_plan(plan_id):
                    return None if plan_id == newest_id else plan_id
        return None

    def update(
        self,
        plan: str,
        *,
        priority: str | None = None,
        max_concurrency: int | None = None,
        rate: str | None = None,
        max_failures: int | str | None = None,
        override_freeze: str | None = None,
        override_window: str | None = None,
        **options: Unpack[Options],
    ) -> PlanView:
        """Changes a plan's priority or limits while it runs.

        A plan that its failure budget stopped goes on if the new budget has room. `rate="none"` removes the
        rate limit. `override_freeze` and `override_window` are those of `submit`.
        """
        values = {
            "priority": priority,
            "max_concurrency": max_concurrency,
            "rate": rate,
            "max_failures": max_failures,
            "override_freeze": override_freeze,
            "override_window": override_window,
        }
        with self._audit(Action.UPDATE, plan, options, **values) as act:
            if (override_freeze, override_window) != (None, None):
                self._actor.require_may_override()
            whole = self._whole_plan(plan)
            act.target = whole.plan_id
            request = self._request(Action.UPDATE, whole, options, values)
            actions.update(self._engine, whole.plan_id, request, values)
        return self._report(whole, Action.UPDATE, options)

    def pause(
        self, plan: str, *, tenants: Tenants = None, wave: str | None = None, **options: Unpack[Options]
    ) -> PlanView:
        """Pauses the plan, or the Tasks of some `tenants` or of a `wave`.

        Once this returns, none of them starts a new stage. With `wait=True`, their running stages have ended
        too.
        """
        return self._control(Action.PAUSE, plan, tenants, wave, options)

    def resume(
        self, plan: str, *, tenants: Tenants = None, wave: str | None = None, **options: Unpack[Options]
    ) -> PlanView:
        """Resumes the plan, or the Tasks of some `tenants` or of a `wave`.

        Resuming the plan does not resume Tasks that were paused by tenant or by wave.
        """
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
        """Cancels the plan, or the Tasks of some `tenants` or of a `wave`. Nothing is undone.

        Each Task ends after its current stage. `terminate` interrupts the running step instead. `force` does
        that too, and also frees a tenant whose step does not stop.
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
        """Retries the plan's failed Tasks, or those of some `tenants` or of a `wave`.

        A Task goes on from its checkpoint, or with the part of its rollback that failed. `from_start` runs
        all of its stages again. `force` retries it even if a related plan has changed the tenant since.
        """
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
        """Undoes the plan, or the Tasks of some `tenants` or of a `wave`.

        Once a whole plan's rollback has begun, that plan never goes forward again. Check the result's
        `not_undone` for effects that remain.

        `terminate` interrupts the running steps. `force` undoes a tenant even if it has been changed since,
        and does not wait for a step that is overdue.
        """
        return self._control(Action.ROLLBACK, plan, tenants, wave, options, force=force, terminate=terminate)

    def preview(
        self,
        action: str,
        plan: str,
        *,
        tenants: Tenants = None,
        wave: str | None = None,
        force: bool = False,
        terminate: bool = False,
        from_start: bool = False,
        settings: Mapping[str, object] | None = None,
    ) -> Consequences:
        """Says all that an action would do now, such as `preview("retry", plan)`. Nothing is changed.

        The other arguments are those of the action, and `settings` has those of `update`. Pass the result's
        `stamp` to the action as `expect`, so that it does no more than this has said.
        """
        if action not in list(Action):
            raise BadInput(f"{action!r} is not an action; {nearest(str(action), list(Action))}")
        if settings and action != Action.UPDATE:
            raise BadInput(f"Only `update` takes settings, and this is `{action}`.")
        finder = self._actor.finder
        if action not in (Action.START, Action.APPROVE, Action.UPDATE):
            selection = finder.select_to_control(plan, None if tenants is None else listed(tenants), wave)
        elif tenants is None and wave is None:
            selection = self._whole_plan(plan)
        else:
            raise BadInput(
                f"A preview of `{action}` is for the whole plan. Leave out the tenants and the wave."
            )
        if action == Action.DROP and not selection.named:
            raise BadInput("A preview of `drop` needs tenants, or a Task's id.")
        return preview(
            finder,
            selection,
            Action(action),
            force=force,
            terminate=terminate or (force and action == Action.CANCEL),
            from_start=from_start,
            settings=settings,
        )

    def preview_redrive(
        self,
        *ids: str,
        plan: str | None = None,
        code: str | None = None,
        stage: str | None = None,
        from_start: bool = False,
        force: bool = False,
    ) -> list[Consequences]:
        """Says all that `redrive` would do now, for each plan that would accept it. Nothing is changed."""
        if not ids and plan is None and code is None:
            raise BadInput("Choose dead letters by id, plan or code.")
        finder, found = self._actor.finder, []
        records = finder.dead_letters(ids, plan, code, stage)
        letters = (record.task.id for record in records if record.task.dead)
        for chosen in dead_letters.by_plan(letters):
            with suppress(Refused):
                found.append(
                    preview(finder, chosen, Action.RETRY, force=force, from_start=from_start, leave_out=True)
                )
        return found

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
            request = self._request(action, selection, options, None, **flags)
            warnings = actions.act(self._engine, selection, request)
            self._actor.warn(warnings, act)
        return self._report(selection, action, options)

    def _audit(
        self, action: Action, plan: str, options: Options, **details: object
    ) -> AbstractContextManager[Act]:
        # Python accepts any keyword for `**options`. A misspelt `tenants` must not act on the whole plan.
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"{action}() got an unexpected keyword argument {min(unknown)!r}")
        return self._actor.audit(action, plan, reason=options.get("reason"), **details)

    def _request(
        self,
        action: Action,
        selection: Selection,
        options: Options,
        settings: Mapping[str, object] | None = None,
        **flags: bool,
    ) -> Request:
        """Builds the request. Raises Changed if the caller expects a state that the plan has left."""
        request = actions.ask(self._engine, action, self._actor.by, options.get("reason"), **flags)
        require_as_shown(self._actor.finder, selection, request, options.get("expect"), settings)
        return request

    def _report(self, selection: Selection, action: Action, options: Options) -> PlanView:
        """Returns the plan after an action: at once, or after waiting if the caller asked for that."""
        if not options.get("wait"):
            return self._describe(selection)
        waiting = Waiting(
            options.get("timeout"), options.get("watch"), until_quiet=action is Action.PAUSE, helps=True
        )
        return self._wait(selection, waiting)
