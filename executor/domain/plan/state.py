"""A Plan's state, and how each event changes it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from executor.domain.events import Aggregate, Event, EventType, Millis
from executor.domain.hook import STEP_HOOKS, Hook
from executor.domain.plan.hook_state import GateState, Hooks, RunState
from executor.domain.plan.tally import Tally
from executor.domain.plan.waves import Wave
from executor.domain.request import Action, Request
from executor.domain.spec import OnConflict, OnFailure, PlanDefinition, Priority
from executor.domain.states import PlanStatus, move_plan
from executor.domain.values import Share, share_of
from executor.domain.window import Window


@dataclass(frozen=True)
class Origin:
    """Who submitted a plan, and under which trace and idempotency key."""

    by: str
    submitter: str
    trace_id: str
    traceparent: str | None
    tracestate: str | None
    # The idempotency key, and a digest of the plan that was submitted under it.
    key: str | None
    digest: str


@dataclass(kw_only=True)
class Plan(Aggregate):
    name: str = ""
    change_version: str = ""
    scope: str = ""
    max_concurrency: int = 0
    max_concurrency_per: dict[str, int] = field(default_factory=dict)
    # False in a plan of format 1, whose Tasks are stored with `db1` and `DB1` as two groups.
    groups_ignore_case: bool = False
    rate: str | None = None
    # The values that `queue` has for the plan's tenants. Empty text is the default queue.
    queues: tuple[str, ...] = ("",)
    max_failures: Share | None = None
    priority: Priority = Priority.NORMAL
    on_conflict: OnConflict = OnConflict.WAIT
    on_failure: OnFailure = OnFailure.KEEP
    submitter: str = ""
    trace_id: str = ""
    traceparent: str | None = None
    tracestate: str | None = None
    key: str | None = None
    digest: str = ""
    # Describes the steps that a rollback cannot take back.
    beyond_undo: tuple[str, ...] = ()
    status: PlanStatus = PlanStatus.CREATED
    waves: tuple[Wave, ...] = ()
    # How many waves are open.
    opened: int = 0
    # The next wave waits for approval.
    awaiting: bool = False
    # The index of the wave that was approved last.
    approved: int | None = None
    # A person's pause. The status is also PAUSED while a wave or a gate waits for approval.
    pause: Request | None = None
    # The stop request, which is passed on to every Task. A cancel is cleared when the plan ends. A rollback
    # stays for good.
    directive: Request | None = None
    was_cancelled: bool = False
    ended_at: Millis | None = None
    # The pace is measured from the latest start, resume, approval or new wave, so that a wait does not
    # distort it. These are that time, and how many Tasks had ended by then.
    running_since: Millis | None = None
    ended_by_then: int = 0
    # The time spent RUNNING or ROLLING_BACK, up to `working_since`. A plan of format 1 was not timed.
    worked: Millis | None = None
    working_since: Millis | None = None
    hooks: Hooks = field(default_factory=Hooks)
    # The distinct windows of the plan's tenants. A Task names its own by its number, from 1.
    windows: tuple[Window, ...] = ()
    # A person's reasons for overriding the windows and the freezes, and the ids of those freezes.
    override_window: str | None = None
    override_freeze: str | None = None
    overridden_freezes: tuple[str, ...] = ()

    @classmethod
    def create(
        cls,
        id: str,
        definition: PlanDefinition,
        waves: Sequence[Wave],
        queues: Sequence[str],
        origin: Origin,
        now: Millis,
        windows: Sequence[Window] = (),
    ) -> Self:
        plan = cls(id=id)
        listed = [{**asdict(window), "days": list(window.days)} for window in windows]
        plan.record(
            EventType.PLAN_CREATED,
            now,
            spec=definition.model_dump(mode="json"),
            total=waves[-1].stop,
            waves=[asdict(wave) for wave in waves],
            groups_ignore_case=True,
            timed=True,
            queues=list(queues) or [""],
            **asdict(origin),
            **({"windows": listed} if listed else {}),
        )
        plan.record(EventType.PLAN_VALIDATION_STARTED, now)
        return plan

    def accept(
        self, now: Millis, beyond_undo: Sequence[str] = (), refusals: Sequence[Mapping[str, object]] = ()
    ) -> None:
        """Makes the plan READY. `refusals` lists how back-pressure refused earlier tries to submit it."""
        given = {"beyond_undo": list(beyond_undo), "refusals": list(refusals)}
        self.record(EventType.PLAN_READY, now, **{name: value for name, value in given.items() if value})

    @property
    def paused(self) -> bool:
        return self.pause is not None

    @property
    def total(self) -> int:
        return self.waves[-1].stop

    @property
    def size(self) -> int:
        """How many Tasks the plan has: its tenants', and then its hooks'."""
        return self.total + len(self.hooks.runs)

    @property
    def all_waves(self) -> range:
        return range(len(self.waves))

    @property
    def open_until(self) -> int:
        """The first position whose wave is not open."""
        return self.waves[self.opened - 1].stop if self.opened else 0

    @property
    def goes_forward(self) -> bool:
        """The plan has started, and no person or policy has paused, cancelled or rolled it back."""
        return self.status in (PlanStatus.RUNNING, PlanStatus.PAUSED) and not (self.paused or self.directive)

    @property
    def watch(self) -> RunState | None:
        """How far the gates of the latest open wave have come, or None if it has none."""
        if not self.opened or not self.waves[self.opened - 1].gated:
            return None
        run = self.hooks.latest(Hook.GATES)
        return run.state if run and run.wave == self.opened - 1 else RunState.DUE

    @property
    def held_by_gate(self) -> str | None:
        """Why a gate waits for a person to approve the wave, if it does."""
        return self.hooks.gate_reason(GateState.HELD)

    @property
    def stands_still(self) -> bool:
        """The plan has ended, or waits for a person."""
        return self.status.ended or (self.status is PlanStatus.PAUSED and not self.directive)

    @property
    def cancelling(self) -> bool:
        return self.directive is not None and self.directive.action is Action.CANCEL

    @property
    def rolled_back(self) -> bool:
        """The plan's rollback has begun, so it never goes forward again."""
        return self.directive is not None and self.directive.action is Action.ROLLBACK

    @property
    def budgets(self) -> dict[int | None, int]:
        """Maps each wave's index to how many tenants may fail in it. The key None is the whole plan."""
        budgets: dict[int | None, int] = {}
        if self.max_failures is not None:
            budgets[None] = math.floor(share_of(self.max_failures, self.total))
        default = self._default_wave_budget
        for index, wave in enumerate(self.waves):
            share = default if wave.max_failures is None else wave.max_failures
            if share is not None:
                budgets[index] = math.floor(share_of(share, wave.size))
        return budgets

    @property
    def _default_wave_budget(self) -> Share | None:
        """Returns the budget of a wave that has no `max_failures` of its own."""
        if isinstance(self.max_failures, str):
            return self.max_failures  # A percentage also limits each wave.
        has_waves = self.waves[0].name is not None
        if self.max_failures is None and (has_waves or self.on_failure is OnFailure.ROLLBACK_ALL):
            # A default of 0 for the whole plan would defeat a wave's own budget, so each wave gets it.
            return 0
        return None

    def over_budget(self, tally: Tally) -> str | None:
        """Describes the first budget that is exceeded, or returns None."""
        for wave, budget in self.budgets.items():
            if (failed := tally.failed(wave)) > budget:
                name = None if wave is None else self.waves[wave].name
                where = f" in wave {name}" if name else ""
                return f"{failed:,} failed{where}, and max_failures allows {budget:,}"
        return None

    def stop_reason(self, tally: Tally) -> str | None:
        """Says why the plan starts no more tenants: a failed `before`, a failed gate, or its budget."""
        return self.hooks.failure_of(Hook.BEFORE, Hook.GATES) or self.over_budget(tally)

    def _change(self, event: Event) -> None:
        data = event.data
        if self.hooks.declared:
            self.hooks = self.hooks.after(event, self.status, self.opened - 1)
        match event.type:
            case EventType.PLAN_CREATED:
                self._initialize(data)
            case EventType.PLAN_READY:
                self.beyond_undo = tuple(data.get("beyond_undo", ()))
            case EventType.PLAN_UPDATED:
                self.priority = Priority(data.get("priority", self.priority))
                self.max_concurrency = data.get("max_concurrency", self.max_concurrency)
                self.max_failures = data.get("max_failures", self.max_failures)
                self.rate = data.get("rate", self.rate)
                self.override_window = data.get("override_window", self.override_window)
                self.override_freeze = data.get("override_freeze", self.override_freeze)
                self.overridden_freezes = tuple(data.get("overridden_freezes", self.overridden_freezes))
            case EventType.PLAN_PAUSED:
                self.pause = Request.read(Action.PAUSE, data)
            case EventType.PLAN_RESUMED:
                self.pause = None
            case EventType.PLAN_APPROVAL_REQUESTED:
                self.awaiting = True
            case EventType.PLAN_APPROVED:
                self.awaiting, self.approved = False, self.opened
            case EventType.PLAN_WAVE_OPENED:
                self.opened += 1
            case EventType.PLAN_REOPENED:
                self.awaiting = False
            case EventType.PLAN_CANCEL_REQUESTED:
                self.directive, self.was_cancelled = Request.read(Action.CANCEL, data), True
            case EventType.PLAN_ROLLBACK_STARTED:
                self.directive = Request.read(Action.ROLLBACK, data)
        if (target := self._status_after(event)) is not self.status:
            self.status = move_plan(self.status, target)
        if self.status.ended or self.rolled_back:
            self.pause, self.awaiting = None, False
        if self.status.ended and self.cancelling:
            self.directive = None
        # Each event that resets the pace says how many Tasks had ended.
        if "ended" in data:
            self.running_since, self.ended_by_then = event.at, data["ended"]
        self.ended_at = (self.ended_at or event.at) if self.status.ended else None
        self._time_work(event.at)

    def _time_work(self, now: Millis) -> None:
        if self.worked is None:
            return
        if self.working_since is not None:
            self.worked += max(now - self.working_since, 0)
        self.working_since = now if self.status in (PlanStatus.RUNNING, PlanStatus.ROLLING_BACK) else None

    def _initialize(self, data: Mapping[str, Any]) -> None:
        spec = data["spec"]
        self.name, self.change_version, self.scope = spec["name"], spec["version"], spec["scope"]
        self.max_concurrency, self.max_concurrency_per = spec["max_concurrency"], spec["max_concurrency_per"]
        self.groups_ignore_case = data.get("groups_ignore_case", False)
        self.worked = 0 if data.get("timed") else None
        self.rate, self.priority = spec["rate"], Priority(spec["priority"])
        self.queues = tuple(data["queues"])
        self.on_conflict = OnConflict(spec["on_conflict"])
        self.max_failures, self.on_failure = spec["max_failures"], OnFailure(spec["on_failure"])
        self.submitter, self.key, self.digest = data["submitter"], data["key"], data["digest"]
        self.trace_id, self.traceparent = data["trace_id"], data["traceparent"]
        self.tracestate = data.get("tracestate")
        self.waves = tuple(Wave(**wave) for wave in data["waves"])
        self.windows = tuple(map(Window.read, data.get("windows", ())))
        # A plan that lists no waves has one unnamed wave, which is open from the start.
        self.opened = 0 if spec["waves"] else 1
        gates = [Hook.GATES] if any(wave.gated for wave in self.waves) else []
        self.hooks = Hooks((*(hook for hook in STEP_HOOKS if spec.get(hook)), *gates))

    def _status_after(self, event: Event) -> PlanStatus:
        if event.type is EventType.PLAN_FAILED:
            return PlanStatus(event.data["status"])
        if event.type not in _RUN_OR_PAUSE_EVENTS:
            return _STATUS_AFTER.get(event.type, self.status)
        if self.rolled_back:
            return PlanStatus.ROLLING_BACK
        return PlanStatus.PAUSED if self.paused or self.awaiting or self.held_by_gate else PlanStatus.RUNNING


_RUN_OR_PAUSE_EVENTS = {
    EventType.PLAN_STARTED,
    EventType.PLAN_PAUSED,
    EventType.PLAN_RESUMED,
    EventType.PLAN_APPROVAL_REQUESTED,
    EventType.PLAN_APPROVED,
    EventType.PLAN_REOPENED,
    EventType.PLAN_ROLLBACK_STARTED,
    EventType.PLAN_HOOK_ENDED,
    EventType.PLAN_GATE_HELD,
    EventType.PLAN_GATE_RELEASED,
    EventType.PLAN_GATE_OVERRIDDEN,
    EventType.PLAN_GATE_FAILED,
}

_STATUS_AFTER = {
    EventType.PLAN_VALIDATION_STARTED: PlanStatus.VALIDATING,
    EventType.PLAN_READY: PlanStatus.READY,
    EventType.PLAN_COMPLETED: PlanStatus.COMPLETED,
    EventType.PLAN_CANCELLED: PlanStatus.CANCELLED,
    EventType.PLAN_ROLLED_BACK: PlanStatus.ROLLED_BACK,
}
