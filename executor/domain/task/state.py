"""A Task's state, and how each event changes it."""

from dataclasses import dataclass, field, replace
from typing import Any

from executor.domain.errors import Refused
from executor.domain.events import Aggregate, Event, EventType, Millis
from executor.domain.failure import FAIL_WHEN, Failure
from executor.domain.gates.look import Look
from executor.domain.hook import Hook
from executor.domain.request import POLICY, Action, Request
from executor.domain.spec import Tenant
from executor.domain.states import PlanStatus, TaskStatus, move_task
from executor.domain.task.ids import plan_id_of
from executor.domain.task.progress import Checkpoint, Phase, Progress, Try, Undo

_TRIES_KEPT = 10
# How the names begin of an undo's steps that call a step's `undo`, or are `rollback` steps.
_OWN_UNDO_STEPS = ("undo:", "rollback:")


@dataclass(kw_only=True)
class TaskState(Aggregate):
    tenant: Tenant = field(default_factory=dict)
    wave: int = 0
    queue: str = ""
    # The number of the tenant's window among those of its plan, from 1.
    window: int | None = None
    has_preflight: bool = False
    status: TaskStatus = TaskStatus.CREATED
    checkpoint: Checkpoint | None = None
    progress: Progress | None = None
    # The step at which the next stage starts. It is not 0 only if a step has suspended that stage.
    first_step: int = 0
    # For each stage that may have had an effect, by its index: how many of its steps were tried.
    tried: dict[int, int] = field(default_factory=dict)
    # The idempotency keys under which a target has stored a failure, and how often each was replaced.
    spent_keys: dict[str, int] | None = None
    # The idempotency keys under which a request may have taken effect. They are never replaced.
    kept_keys: tuple[str, ...] | None = None
    # For each stage, the steps that had an `undo` when it began. A deploy may have removed it since.
    with_undo: dict[int, tuple[int, ...]] = field(default_factory=dict)
    # A part of each idempotency key. It rises when work must be done anew, and not merely repeated.
    generation: int = 0
    # The Task may start only if its wave is open and the budget allows. The first stage clears this, and so
    # does a retry that goes ahead of the budget.
    fresh: bool = True
    # The Task has started since it last queued, so no other plan may have had its tenant meanwhile.
    begun: bool = False
    # The stop request: a pause, which lasts until a resume, or a cancel or rollback that waits for the stage
    # or step to end.
    request: Request | None = None
    # The latest request to retry the Task.
    retry: Request | None = None
    undo: Undo | None = None
    # What the undos of earlier attempts left behind.
    left: tuple[str, ...] = ()
    # A rollback of the Task's whole wave undid or cancelled it.
    undone_with_wave: bool = False
    # Work that was sent out and not seen to end, so it may still take effect. Maps the work's key to its
    # description.
    unsettled: dict[str, str] = field(default_factory=dict)
    # For some of those keys, the time after which the work counts as ended.
    unsettled_until: dict[str, Millis] = field(default_factory=dict)
    # The later plan's Task that had changed the tenant, if this Task was cancelled for that reason.
    superseded_by: str | None = None
    failure: Failure | None = None
    # The Task counts against the failure budget.
    counted: bool = False
    # How many tries have failed since a stage last succeeded, and the latest of those tries.
    attempts: int = 0
    history: tuple[Try, ...] = ()
    dropped: bool = False
    reason: str | None = None
    # The hook that the Task runs, if it belongs to its plan and not to a tenant.
    hook: Hook | None = None
    # For `finally`, how the plan ends. For the gates, their latest look.
    plan_status: PlanStatus | None = None
    look: Look | None = None

    @property
    def plan_id(self) -> str:
        return plan_id_of(self.id)

    @property
    def tenant_id(self) -> str:
        return str(self.tenant["id"])

    @property
    def lock_name(self) -> str:
        """The name that the ledger locks for the Task. A hook's has a character that no tenant's id has."""
        return f"\x1f{self.hook} {self.id}" if self.hook else self.tenant_id

    @property
    def phase(self) -> Phase:
        if self.undo:
            return Phase.ROLLBACK
        return Phase.PREFLIGHT if self.has_preflight and not self.checkpoint else Phase.STAGES

    @property
    def stage(self) -> int:
        """The index of the stage that runs now, or next."""
        return self.checkpoint.last_stage + 1 if self.checkpoint else 0

    @property
    def current(self) -> Progress:
        if self.progress is None:
            raise Refused("The Task is not in a stage.")
        return self.progress

    @property
    def idempotency_key(self) -> str:
        """The current step's key. Every try of the step has the same key, and no other step has it."""
        if self.undo:
            part = f"undo{len(self.undo.done)}"
        else:
            part = str(self.stage if self.phase is Phase.STAGES else self.phase)
        return f"{self.id}-{self.generation}-{part}-{self.current.step}"

    def unspent(self, key: str) -> str:
        """Returns the key to send: the key itself, or its replacement if a retry has replaced it."""
        times = (self.spent_keys or {}).get(key)
        return f"{key}-r{times}" if times else key

    def has_passed(self, stage: int, step: int) -> bool:
        """Tells whether the step has succeeded in some run of its stage since the Task was last undone."""
        is_completed = stage in self.tried and stage < self.stage
        return is_completed or step + 1 < self.tried.get(stage, 0)

    @property
    def touched(self) -> bool:
        """A rollback has something to undo, or to report."""
        return bool(self.tried or self.left)

    @property
    def skipped(self) -> bool:
        """The Task has completed without running any stage, which proves nothing about the change."""
        ran_a_stage = self.checkpoint and self.checkpoint.completed_stages
        return self.status is TaskStatus.COMPLETED and not ran_a_stage

    @property
    def not_undone(self) -> list[str]:
        """What the undo has left behind, and what may still take effect although the Task has stopped."""
        effects = list(self.undo.not_undone) if self.undo else []
        if self.status.ended and self.status is not TaskStatus.COMPLETED:
            effects += self.may_still_act
        return effects

    @property
    def may_still_act(self) -> list[str]:
        return [f"{effect} may still take effect" for effect in dict.fromkeys(self.unsettled.values())]

    @property
    def watched(self) -> str | None:
        return self.progress.watched if self.progress else None

    @property
    def forced(self) -> bool:
        """A person has asked to go on without waiting for a step that is overdue or being terminated."""
        return bool((self.request and self.request.force) or (self.undo and self.undo.request.force))

    @property
    def pause_asked(self) -> bool:
        return self.request is not None and self.request.action is Action.PAUSE

    @property
    def held(self) -> bool:
        """The Task was paused by name or by wave, and waits for a person to resume it."""
        return self.pause_asked and self.status is TaskStatus.PAUSED

    @property
    def stopping(self) -> bool:
        """A cancel or a rollback has been requested, and has not taken effect yet."""
        return self.request is not None and not self.pause_asked

    @property
    def must_stop(self) -> bool:
        """The Task must stop without finishing its stage."""
        return self.request is not None and (self.request.terminate or self.request.action is Action.ROLLBACK)

    @property
    def latest_failure(self) -> Failure | None:
        return (self.undo and self.undo.failure) or self.failure

    @property
    def dead(self) -> bool:
        """The Task is a dead letter. A hook's never is, because its plan shows and retries it."""
        return self.status.failed and not (self.dropped or self.hook)

    @property
    def to_retry(self) -> bool:
        """A retry of the whole plan includes the Task: it failed, even if `on_failure` has undone it."""
        undid_itself = self.status is TaskStatus.ROLLED_BACK and self.undo is not None and self.undo.automatic
        return self.dead or (undid_itself and self.counted)

    def _event(self, type: EventType, at: Millis, data: dict[str, Any]) -> Event:
        return Event(type, at, data, self.version + 1, self.id, None if self.hook else self.tenant_id)

    def _change(self, event: Event) -> None:
        had_completed = self.status is TaskStatus.COMPLETED
        if (target := self._status_after(event)) and target is not self.status:
            self.status = move_task(self.status, target)
        self._apply_tries(event)
        self._apply_work(event)
        self._apply_effects(event)
        self._apply_control(event)
        if self.undo and (had_completed or event.type is EventType.UNDO_STARTED):
            self.undo = replace(self.undo, intact=had_completed)
        if self.status.ended:
            self.begun, self.progress, self.first_step = False, None, 0
            # An ended Task has nothing to pause or cancel, but it can still be rolled back.
            if self.request and self.request.action is not Action.ROLLBACK:
                self.request = None

    def _status_after(self, event: Event) -> TaskStatus | None:
        if event.type is EventType.TASK_RESUMED and self.status is TaskStatus.PAUSED:
            return TaskStatus.RESUMING if self.begun else TaskStatus.PENDING
        if event.type is EventType.TASK_FAILED and self.status is TaskStatus.VALIDATING and not self.touched:
            return TaskStatus.VALIDATION_FAILED
        return _STATUS_AFTER.get(event.type)

    def _apply_tries(self, event: Event) -> None:
        data = event.data
        if kept := data.get("kept_keys"):
            self.kept_keys = tuple(dict.fromkeys([*(self.kept_keys or ()), *kept]))
        if key := data.get("spent_key"):
            spent = self.spent_keys or {}
            self.spent_keys = {**spent, key: spent.get(key, 0) + 1}
        # TaskStageFailed is followed by TaskFailed with the same failure, which must count only once.
        if "failure" in data and event.type is not EventType.STAGE_FAILED:
            failure = Failure.read(data["failure"])
            self.attempts += failure.attempts
            self.history = (*self.history, Try(event.at, failure))[-_TRIES_KEPT:]
        if data.get("steps") and self.phase is Phase.STAGES:
            self.tried = {**self.tried, self.stage: max(data["steps"], self.tried.get(self.stage, 0))}

    def _apply_work(self, event: Event) -> None:
        data = event.data
        match event.type:
            case EventType.TASK_CREATED:
                self.tenant, self.wave = data["tenant"], data.get("wave", 0)
                self.has_preflight, self.queue = "preflight" in data, data.get("queue", "")
                self.window = data.get("window")
                self.hook = Hook(data["hook"]) if "hook" in data else None
                self.plan_status = PlanStatus(data["plan_status"]) if "plan_status" in data else None
            case EventType.GATES_LOOKED:
                self.look = Look.read(event.at, data)
            case EventType.STAGE_STARTED | EventType.PREFLIGHT_STARTED | EventType.UNDO_STARTED:
                self.progress, self.first_step = Progress(data["stage"], data["deadline"], self.first_step), 0
                self.begun = self.undo is None
                if event.type is not EventType.PREFLIGHT_STARTED:
                    self.fresh = False
                if "with_undo" in data:
                    self.with_undo = {**self.with_undo, self.stage: tuple(data["with_undo"])}
            case EventType.STEP_COMPLETED:
                self.progress = replace(self.current, step=self.current.step + 1, retries=0)
            case EventType.STEP_RETRY_SCHEDULED:
                self.progress = replace(self.current, retries=self.current.retries + 1)
            case EventType.STAGE_COMPLETED | EventType.STAGE_SKIPPED | EventType.PREFLIGHT_PASSED:
                self.checkpoint = self._checkpoint_after(event)
                self.progress, self.attempts, self.history = None, 0, ()
            case EventType.UNDO_PLANNED if self.undo:
                steps = tuple(data["steps"])
                has_own = self.undo.has_own_steps or any(step.startswith(_OWN_UNDO_STEPS) for step in steps)
                self.undo = replace(self.undo, part=data["stage"], steps=steps, has_own_steps=has_own)
                # A part that began under format 1 has only a position, which may not fit the new steps.
                if self.progress and (
                    self.progress.stage != data["stage"] or self.progress.step >= len(data["steps"])
                ):
                    self.progress = None
            case EventType.UNDO_COMPLETED if self.undo:
                self.undo = replace(self.undo, done=(*self.undo.done, data["stage"]), part=None, steps=())
                self.progress, self.attempts, self.history = None, 0, ()
            case EventType.STAGE_FAILED | EventType.STAGE_INTERRUPTED:
                self.progress, self.first_step = None, data.get("resume_at", 0)
            case EventType.TASK_REQUEUED:
                self.checkpoint, self.begun = None, False
            case EventType.TASK_COMPLETED:
                self.counted = False
            case EventType.TASK_FAILED:
                self.failure, self.counted = self.history[-1].failure, True
            case EventType.TASK_ROLLBACK_FAILED if self.undo:
                self.undo = replace(self.undo, failure=self.history[-1].failure)

    def _apply_effects(self, event: Event) -> None:
        data = event.data
        for key in [key for key, until in self.unsettled_until.items() if until <= event.at]:
            self._settle(key)
        match event.type:
            case EventType.EFFECT_LEFT if self.undo:
                self.undo = replace(self.undo, not_undone=(*self.undo.not_undone, data["effect"]))
            case EventType.STEP_UNSETTLED:
                self.unsettled = {**self.unsettled, data["key"]: data["effect"]}
                if "until" in data:
                    self.unsettled_until = {**self.unsettled_until, data["key"]: data["until"]}
                if "watched" in data:
                    self.progress = replace(self.current, watched=data["key"])
            case EventType.STEP_SETTLED:
                self._settle(data["key"])
            case EventType.WRITE_LOST:
                self._lose_write(event)

    def _lose_write(self, event: Event) -> None:
        # The steps after a lost write acted on the old value. A retry gets new keys, so that targets do not
        # ignore it as a repeat.
        self.generation += 1
        if self.undo:
            self.undo = replace(self.undo, done=())
        elif self.checkpoint:
            stages_kept = event.data["stages_kept"]
            completed = tuple(name for name in self.checkpoint.completed_stages if name in stages_kept)
            skipped = tuple(name for name in self.checkpoint.skipped_stages if name in stages_kept)
            self.checkpoint = Checkpoint(len(stages_kept) - 1, completed, skipped, event.at)

    def _settle(self, key: str) -> None:
        self.unsettled = {other: effect for other, effect in self.unsettled.items() if other != key}
        self.unsettled_until = {other: until for other, until in self.unsettled_until.items() if other != key}
        if self.watched == key:
            self.progress = replace(self.current, watched=None)

    def _apply_control(self, event: Event) -> None:
        data = event.data
        if (action := _REQUESTS.get(event.type)) and "by" in data:
            self.request = Request.read(action, data)
        match event.type:
            case EventType.TASK_RESUMED:
                self.request = None
            case EventType.TASK_CANCELLED:
                self.request, self.reason, self.counted = None, data["reason"], False
                self.superseded_by, self.undone_with_wave = data.get("superseded_by"), "in_bulk" in data
            case EventType.TASK_RETRY_STARTED:
                self._start_retry(Request.read(Action.RETRY, data), fresh="fresh" in data)
            case EventType.TASK_ROLLBACK_STARTED:
                self._start_undo(Request.read(Action.ROLLBACK, data))
            case EventType.TASK_DROPPED:
                self.dropped, self.reason = True, data["reason"]

    def _start_retry(self, request: Request, fresh: bool) -> None:
        anew = request.from_start or self.undo is not None
        if anew or _job_failed(self.failure):
            self.generation += 1
        if self.undo:
            self.tried, self.with_undo = {}, {}
            self.left = self.undo.not_undone
        # An untouched tenant may have changed since its preflight, so the preflight runs again.
        if anew or not self.tried:
            self.checkpoint = None
        self.fresh, self.retry = fresh, request
        self.dropped = self.undone_with_wave = False
        self.undo = self.failure = self.reason = self.request = self.superseded_by = None

    def _start_undo(self, request: Request) -> None:
        if self.undo:
            if _job_failed(self.undo.failure):
                self.generation += 1
            retried = self.undo.retried or self.undo.failure is not None
            self.undo = replace(self.undo, request=request, failure=None, retried=retried)
        else:
            self.undo = Undo(request, automatic=request.by == POLICY, not_undone=self.left)
            self.attempts, self.history, self.superseded_by = 0, (), None
            self.undone_with_wave = request.in_bulk
        self.request = self.reason = None
        self.begun = self.fresh = self.dropped = False
        self.first_step = 0

    def _checkpoint_after(self, event: Event) -> Checkpoint:
        before = self.checkpoint or Checkpoint(-1, (), (), event.at)
        if event.type is EventType.PREFLIGHT_PASSED:
            return before
        completed, skipped, name = before.completed_stages, before.skipped_stages, event.data["stage"]
        if event.type is EventType.STAGE_SKIPPED:
            return Checkpoint(self.stage, completed, (*skipped, name), event.at)
        return Checkpoint(self.stage, (*completed, name), skipped, event.at)


def _job_failed(failure: Failure | None) -> bool:
    return failure is not None and failure.code == FAIL_WHEN


_REQUESTS = {
    EventType.TASK_PAUSED: Action.PAUSE,
    EventType.TASK_PAUSE_REQUESTED: Action.PAUSE,
    EventType.TASK_CANCEL_REQUESTED: Action.CANCEL,
    EventType.TASK_ROLLBACK_REQUESTED: Action.ROLLBACK,
}

_STATUS_AFTER = {
    EventType.TASK_CREATED: TaskStatus.PENDING,
    EventType.TASK_REQUEUED: TaskStatus.PENDING,
    EventType.TASK_RETRY_STARTED: TaskStatus.PENDING,
    EventType.PREFLIGHT_STARTED: TaskStatus.VALIDATING,
    EventType.TASK_STARTED: TaskStatus.RUNNING,
    EventType.TASK_PAUSED: TaskStatus.PAUSED,
    EventType.TASK_COMPLETED: TaskStatus.COMPLETED,
    EventType.TASK_FAILED: TaskStatus.FAILED,
    EventType.TASK_CANCELLED: TaskStatus.CANCELLED,
    EventType.TASK_ROLLBACK_STARTED: TaskStatus.ROLLING_BACK,
    EventType.TASK_ROLLED_BACK: TaskStatus.ROLLED_BACK,
    EventType.TASK_ROLLBACK_FAILED: TaskStatus.ROLLBACK_FAILED,
}
