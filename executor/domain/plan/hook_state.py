"""What a plan knows of its hooks, and how each of its events changes that."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

from executor.domain.events import Event, EventType, Millis
from executor.domain.hook import STEP_HOOKS, Hook
from executor.domain.request import Action, Request
from executor.domain.states import PlanStatus


class RunState(StrEnum):
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    # The plan's cancel or rollback has stopped it.
    CANCELLED = "cancelled"
    # It has to run again.
    DUE = "due"


@dataclass(frozen=True)
class HookRun:
    hook: Hook
    task_id: str
    started_at: Millis
    # The index of the wave whose gates it watches.
    wave: int | None = None
    state: RunState = RunState.RUNNING
    # Why it has failed, and what it had under way then.
    reason: str | None = None
    unsettled: tuple[str, ...] = ()


class GateState(StrEnum):
    # Tenants wait for a clear look.
    LOOKING = "looking"
    # Tenants wait for a clear look, or for `approve`.
    HELD = "held"
    FAILED = "failed"


@dataclass(frozen=True)
class GateStop:
    """Why the gates let no tenant start."""

    state: GateState
    reason: str


@dataclass(frozen=True)
class Ending:
    """How the plan ends, if its `finally` completes."""

    status: PlanStatus
    reason: str | None = None


@dataclass(frozen=True)
class Hooks:
    # The hooks that the plan has.
    declared: tuple[Hook, ...] = ()
    # In the order of their Tasks' positions.
    runs: tuple[HookRun, ...] = ()
    gate_stop: GateStop | None = None
    # The index of the wave in which a person has accepted missing or inconclusive data.
    overridden: int | None = None
    ending: Ending | None = None
    # The latest request to retry the plan or some of its tenants.
    retry: Request | None = None

    def latest(self, hook: Hook) -> HookRun | None:
        return next((run for run in reversed(self.runs) if run.hook is hook), None)

    def watches(self, wave: int) -> list[HookRun]:
        """Returns the runs that have looked at the wave's gates. The first began when the wave opened."""
        return [run for run in self.runs if run.wave == wave]

    @property
    def task_ids(self) -> dict[Hook, str]:
        """The Task of each hook's latest run."""
        return {run.hook: run.task_id for run in self.runs}

    def state_of(self, hook: Hook) -> RunState | None:
        """Returns None for a hook that the plan does not have."""
        if run := self.latest(hook):
            return run.state
        return RunState.DUE if hook in self.declared else None

    def has_completed(self, hook: Hook) -> bool:
        """A hook that the plan does not have counts as completed."""
        return self.state_of(hook) in (None, RunState.COMPLETED)

    def failure_of(self, *hooks: Hook) -> str | None:
        runs = filter(None, map(self.latest, hooks))
        return next((run.reason for run in runs if run.state is RunState.FAILED), None)

    @property
    def failure(self) -> str | None:
        """Why a hook keeps the plan from completing. A failed `finally` counts until the plan is reopened."""
        ended = [Hook.FINALLY] if self.ending else []
        return self.failure_of(Hook.BEFORE, Hook.GATES, Hook.AFTER, *ended)

    @property
    def in_the_way(self) -> Hook | None:
        """The hook that must end before a tenant starts."""
        if not self.has_completed(Hook.BEFORE):
            return Hook.BEFORE
        if self.ending:
            return Hook.FINALLY
        return next((hook for hook in STEP_HOOKS if self.state_of(hook) is RunState.RUNNING), None)

    @property
    def gates_are_closed(self) -> bool:
        return self.gate_stop is not None or self.state_of(Hook.GATES) is RunState.FAILED

    def gate_reason(self, state: GateState) -> str | None:
        """Returns why the gates stop the plan, if they are in this state."""
        return self.gate_stop.reason if self.gate_stop and self.gate_stop.state is state else None

    def after(self, event: Event, status: PlanStatus, wave: int) -> Self:
        """Applies a plan's event. `status` and `wave`, its latest open one, are from before the event."""
        data = event.data
        match event.type:
            case EventType.PLAN_HOOK_STARTED:
                return self._started(event, wave)
            case EventType.PLAN_HOOK_ENDED:
                return self._ended(Hook(data["hook"]), RunState(data["state"]), data)
            case EventType.PLAN_GATE_FAILED:
                failed = self._with_state(Hook.GATES, RunState.FAILED, data["reason"])
                return replace(failed, gate_stop=GateStop(GateState.FAILED, data["reason"]))
            case EventType.PLAN_GATE_HELD:
                state = GateState.HELD if data["needs_person"] else GateState.LOOKING
                return replace(self, gate_stop=GateStop(state, data["reason"]))
            case EventType.PLAN_GATE_RELEASED:
                return replace(self, gate_stop=None)
            case EventType.PLAN_GATE_OVERRIDDEN:
                return replace(self, gate_stop=None, overridden=wave)
            case EventType.PLAN_REOPENED:
                return self._reopened(event)
            case EventType.PLAN_ROLLBACK_STARTED if status is not PlanStatus.ROLLING_BACK:
                return replace(self, ending=None)
        return self

    def _started(self, event: Event, wave: int) -> Self:
        data, hook = event.data, Hook(event.data["hook"])
        if data["task_id"] == self.task_ids.get(hook):
            return self._with_state(hook, RunState.RUNNING)
        run = HookRun(hook, data["task_id"], event.at, wave if hook is Hook.GATES else None)
        ending = Ending(PlanStatus(data["status"]), data.get("reason")) if hook is Hook.FINALLY else None
        return replace(self, runs=(*self.runs, run), ending=ending)

    def _ended(self, hook: Hook, state: RunState, data: Mapping[str, Any]) -> Self:
        hooks = self._with_state(hook, state, data.get("reason"), tuple(data.get("unsettled", ())))
        if hook is not Hook.GATES or not self.gate_stop:
            return hooks
        if state is RunState.COMPLETED:
            return replace(hooks, gate_stop=None)
        # Nothing looks any more, so a person has no look to override.
        return replace(hooks, gate_stop=replace(self.gate_stop, state=GateState.LOOKING))

    def _reopened(self, event: Event) -> Self:
        only_finally = "only_finally" in event.data
        hooks = self if only_finally else replace(self, ending=None)
        if event.data["action"] != Action.RETRY:
            return hooks
        request = Request.read(Action.RETRY, event.data)
        hooks = replace(hooks, retry=request)
        if only_finally:
            return hooks._with_state(Hook.FINALLY, RunState.DUE)
        for hook in (Hook.BEFORE, Hook.AFTER):
            if self.state_of(hook) in (RunState.FAILED, RunState.CANCELLED):
                hooks = hooks._with_state(hook, RunState.DUE)
        return hooks._watching_again(request)

    def _watching_again(self, retry: Request) -> Self:
        """A retried tenant changes anew, so gates that have passed look again.

        Failed gates look again only for a retry of the plan or a wave, because untouched tenants may follow.
        """
        state = self.state_of(Hook.GATES)
        if state in (RunState.COMPLETED, RunState.CANCELLED):
            return self._with_state(Hook.GATES, RunState.DUE)
        if state is RunState.FAILED and retry.in_bulk:
            stop = GateStop(GateState.LOOKING, self.failure_of(Hook.GATES) or "")
            return replace(self._with_state(Hook.GATES, RunState.DUE), gate_stop=stop, overridden=None)
        return self

    def _with_state(
        self, hook: Hook, state: RunState, reason: str | None = None, unsettled: tuple[str, ...] = ()
    ) -> Self:
        latest = self.latest(hook)
        runs = (
            replace(run, state=state, reason=reason, unsettled=unsettled) if run is latest else run
            for run in self.runs
        )
        return replace(self, runs=tuple(runs))
