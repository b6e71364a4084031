"""Runs the steps of a leg, from the one at which it stopped."""

import logging
import random
import traceback
from contextlib import suppress
from dataclasses import replace

from pydantic import ValidationError

from executor.broker.calls import Recall
from executor.domain.errors import NewerFormat
from executor.domain.failure import SUPERSEDED, Answer, Failure, FailureType
from executor.domain.model import explain
from executor.domain.outcomes import Fault, StepError, Terminated, Wait, Withdrawn
from executor.domain.source import format_path
from executor.domain.spec import PlanDefinition, StepSpec
from executor.domain.superseding import keys_among
from executor.domain.task import Phase
from executor.domain.values import format_duration, snake_case, snake_keys
from executor.engine.runner.recalling import recall
from executor.engine.runner.release import release
from executor.engine.runner.result import StageOutcome, StageResult
from executor.engine.runner.superseding import Superseding, changed_by
from executor.engine.runner.undo import plan_next_part
from executor.engine.runner.work_units import Restore, Reverse, UnitStep, WorkUnit, spec_of
from executor.ledger.admission import Message
from executor.ledger.claims import LeaseLost
from executor.ledger.errors import Outdated
from executor.ledger.queue_state import QueueState
from executor.steps.base import BaseStep, Effect
from executor.steps.context import Journal, RestoreContext, RunContext
from executor.steps.context.leased_task import LeasedTask
from executor.steps.context.outputs import Records
from executor.steps.context.redactor import Redactor
from executor.steps.types import StepTypes
from executor.telemetry.metrics import Timed
from executor.templates.render import RenderError, render_condition
from executor.templates.secrets import REDACTED, MissingSecret

log = logging.getLogger(__name__)

_CODE_LENGTH = 64
_REASON_LENGTH = 100
_MESSAGE_LENGTH = 600
_BODY_LENGTH = 2000
_TRACE_LENGTH = 20_000


class StageRun:
    def __init__(
        self,
        leased: LeasedTask,
        definition: PlanDefinition,
        unit: WorkUnit,
        types: StepTypes,
        redactor: Redactor,
        superseding: Superseding,
    ) -> None:
        self._leased, self._unit, self._types, self._definition = leased, unit, types, definition
        self._redactor, self._superseding = redactor, superseding
        self._plan, self._outputs, self._scope = redactor.plan, redactor.outputs, redactor.scope
        # The current step has certainly not run. Of one that another turn reached, that is not known.
        self._untried = False

    def run(self, link: Message | None) -> StageResult:
        try:
            with self._redactor.guarding_log():
                return self._run(link)
        except Withdrawn:
            return self._interrupt(untried=True)
        except StepError as error:
            return self._retry(error) if error.transient else self.fail(error)
        except (RenderError, MissingSecret) as error:
            return self.fail(Fault(str(error), code="TEMPLATE", type=FailureType.VALIDATION))

    def fail(self, error: StepError) -> StageResult:
        leased, failure = self._leased, self._failure(error)
        if leased.task.watched:
            if isinstance(found := recall(leased, self._spec, self._types), StageResult):
                return found
            self._untried = found is Recall.NEVER_STARTED
        self._time_stage(StageOutcome.FAILED)
        leased.task.fail(failure, leased.now(), untried=self._untried, rejection=_as_fault(error).rejection)
        return release(leased, StageResult(StageOutcome.FAILED, str(failure)), QueueState.ENDED)

    def stop(self) -> StageResult | None:
        """Recall the step's work, for a cancel or a rollback. None if the stage is to go on to its end."""
        if isinstance(found := recall(self._leased, self._spec, self._types), StageResult):
            return found
        if found is Recall.FINISHED and not self._leased.task.must_stop:
            return None
        return self._interrupt(untried=found is Recall.NEVER_STARTED)

    @property
    def _spec(self) -> StepSpec:
        return spec_of(self._unit.steps[self._leased.task.current.step])

    def _interrupt(self, *, untried: bool) -> StageResult:
        self._leased.task.interrupt(self._leased.now(), untried=untried)
        return release(self._leased, StageResult(StageOutcome.INTERRUPTED), QueueState.RUNNABLE)

    def _run(self, link: Message | None) -> StageResult:
        leased, unit = self._leased, self._unit
        if leased.task.progress is None:
            if not (leased.task.tried or leased.task.checkpoint or leased.undoing):
                self._outputs.start_over()
            leased.task.start_stage(
                unit.name, unit.timeout, leased.now(), leased.waited, self._steps_with_undo()
            )
            self._untried = True
            if unit.when is not None and not render_condition(unit.when, self._scope):
                return self._end(StageOutcome.SKIPPED, link)
        while True:
            step = unit.steps[leased.task.current.step]
            if leased.task.unsaved:
                self._save_before(step)
            if leased.task.must_stop:
                return (leased.task.watched and self.stop()) or self._interrupt(untried=self._untried)
            if leased.time_left() <= 0:
                return self.fail(self._time_out("passed"))
            if wait := self._attempt(step):
                return self._wait(wait)
            leased.succeed()
            if leased.time_left() <= 0:
                return self.fail(self._time_out("passed"))
            leased.workspace.state.clear()
            if leased.task.current.step == len(unit.steps) - 1:
                return self._end(StageOutcome.COMPLETED, link)
            leased.task.complete_step(leased.now())
            self._untried = True

    def _steps_with_undo(self) -> list[int]:
        if self._leased.task.phase is not Phase.STAGES:
            return []
        return [at for at, step in enumerate(self._unit.steps) if self._types.of(spec_of(step)).has_undo]

    def _save_before(self, step: UnitStep) -> None:
        """Commit, with what the step is about to change."""
        leased = self._leased
        if not isinstance(step, dict) or not self._types.effect(step).changes_tenant:
            leased.save()
            return
        subjects, forward = self._types.subjects(step, self._scope) or [], leased.task.phase is Phase.STAGES
        if forward and (later := self._superseding.of_write(leased.task, subjects)):
            raise StepError(changed_by(later), code=SUPERSEDED)
        keys = keys_among(subjects)
        secret_keys = keys if keys and self._redactor.writes_secret(step, self._types.render) else ()
        leased.save_before_change(subjects if forward else None, secret_keys)

    def _attempt(self, step: UnitStep) -> Wait | None:
        """What a sensitive step says may hold a credential that nobody knows of yet, so it is withheld."""
        spec = spec_of(step)
        withheld = bool(spec.get("sensitive")) and not isinstance(step, Restore)
        try:
            wait = self._enter(step)
            return Wait(wait.seconds) if wait and withheld else wait
        except (Outdated, Withdrawn, NewerFormat, RenderError, MissingSecret):
            raise
        except StepError as error:
            if not withheld:
                raise
            raise _withheld(error, self._types.describe(spec)) from None
        except Exception as error:  # A step may raise anything.
            lines = (
                traceback.format_tb(error.__traceback__) if withheld else traceback.format_exception(error)
            )
            log.warning(
                "A step of %s crashed:\n%s",
                self._leased.task.id,
                self._redactor.shown("".join(lines), _TRACE_LENGTH),
            )
            message = f"{type(error).__name__}: {REDACTED if withheld else error}"
            raise StepError(message, code="STEP_CRASHED") from None

    def _enter(self, step: UnitStep) -> Wait | None:
        leased, spec = self._leased, spec_of(step)
        try:
            with leased.inside(
                self._types.describe(spec), fenced=self._types.effect(spec) is Effect.JOURNALLED
            ):
                return self._run_step(step) if isinstance(step, dict) else self._undo_step(step)
        except (Terminated, SystemExit) as stop:
            # The turn is about to be thrown away, so what the step may have sent is committed first.
            if isinstance(stop, SystemExit) and self._types.of(spec).acts_late(snake_keys(spec)):
                leased.doubt()
            if leased.task.unsaved:
                with suppress(LeaseLost, Outdated):
                    leased.save()
            raise

    def _run_step(self, spec: StepSpec) -> Wait | None:
        step = self._build(self._types.render(spec, self._scope))
        if not self._leased.undoing and (
            step.acts_by_users_code or step.has_undo or self._types.effect(spec) is Effect.ANNOUNCEMENT
        ):
            self._outputs.note_reading(spec)
        self._untried = False
        output = step.run(self._context())
        if isinstance(output, Wait):
            return output
        if step.id or step.sensitive:
            self._outputs.keep(step.id, output)
        return None

    def _reverse(self, spec: StepSpec, journal: Journal) -> Wait | None:
        """Once for each set of fields with which the step ran, the last first."""
        runs: list[tuple[StepSpec, Records]] = []
        for outputs, records in self._outputs.readings(journal.own):
            fields = self._types.render(spec, {**self._scope, "steps": outputs})
            earlier = runs.pop()[1] if runs and runs[-1][0] == fields else []
            runs.append((fields, earlier + records))
        context, state = self._context(), self._leased.workspace.state
        for done in range(state.get("reversed", 0), len(runs)):
            fields, records = runs[-1 - done]
            own = replace(context, idempotency_key=f"{context.idempotency_key}-{done}")
            if wait := self._build(fields).undo(own, replace(journal, own=records)):
                return wait
            if done + 1 < len(runs):
                state.clear()
                state["reversed"] = done + 1
                self._leased.save()
        return None

    def _undo_step(self, step: Restore | Reverse) -> Wait | None:
        leased, undo = self._leased, self._leased.task.undo
        journal = leased.journal_of(step.stage, step.step)
        stage = self._definition.stages[step.stage]
        # The step's code has lost its `undo` since it ran.
        if self._types.effect(step.spec) in (Effect.LASTING, Effect.NONE):
            leased.task.leave(f"{stage.name}: {self._types.describe(step.spec)}", leased.now())
            return None
        if isinstance(step, Reverse):
            return self._reverse(step.spec, journal)
        force = undo is not None and undo.request.force
        context = RestoreContext(self._plan, journal, force, leased, self._types.resources)
        for effect in self._types.of(step.spec).restore(context):
            shown = self._redactor.shown(effect, _MESSAGE_LENGTH)
            leased.task.leave(f"{stage.name}: {shown}", leased.now())
        return None

    def _build(self, fields: StepSpec) -> BaseStep:
        try:
            return self._types.validate(fields)
        except ValidationError as invalid:
            faults = "; ".join(
                f"{format_path(path)}: {message}".removeprefix(": ") for path, message in explain(invalid)
            )
            raise Fault(
                f"{fields['type']}: {faults}", code="INVALID_STEP", type=FailureType.VALIDATION
            ) from None

    def _context(self) -> RunContext:
        leased, task = self._leased, self._leased.task
        attempt, state = task.current.retries + 1, leased.workspace.state
        return RunContext(
            task.tenant, self._plan, task.idempotency_key, attempt, state, leased, self._redactor
        )

    def _end(self, outcome: StageOutcome, link: Message | None) -> StageResult:
        leased, unit = self._leased, self._unit
        detail = unit.name if leased.undoing else ""
        self._time_stage(outcome)
        leased.task.end_stage(leased.now(), last=unit.last, skipped=outcome is StageOutcome.SKIPPED)
        if leased.undoing:
            plan_next_part(leased.task, self._definition, self._types, leased.now())
        # Where a chain has no more links, admission sends a new one.
        queue_state = (
            QueueState.ENDED if leased.task.status.ended else QueueState.SENT if link else QueueState.RUNNABLE
        )
        return release(leased, StageResult(outcome, detail), queue_state, link=link)

    def _time_stage(self, outcome: StageOutcome) -> None:
        leased = self._leased
        if progress := leased.task.progress:
            began = progress.deadline - self._unit.timeout * 1000
            leased.measures.time(Timed.STAGE, leased.now() - began, outcome)

    def _retry(self, error: StepError) -> StageResult:
        leased, policy = self._leased, self._unit.retry
        retries, failure = leased.task.current.retries, self._failure(error)
        if leased.time_left() <= 0:
            return self.fail(self._time_out(f"passed: {failure}", error))
        if retries >= policy.max_retries:
            return self.fail(error)
        delay = max(policy.backoff(retries, random.random()), error.retry_after)
        if delay >= leased.time_left():
            what = f"leaves no room for a retry in {format_duration(min(delay, 1e9))}: {failure}"
            return self.fail(self._time_out(what, error))
        leased.task.schedule_retry(failure, delay, leased.now())
        why = f"a retry after {failure.code} in stage {self._unit.name}"
        return release(
            leased, StageResult(StageOutcome.RETRYING, str(failure)), QueueState.WAITING, delay=delay, why=why
        )

    def _wait(self, wait: Wait) -> StageResult:
        reason = self._redactor.shown(str(wait.reason), _REASON_LENGTH)
        if wait.seconds >= self._leased.time_left():
            return self.fail(self._time_out(f"leaves no more room for {reason}"))
        why = f"{reason} in stage {self._unit.name}"
        return release(
            self._leased,
            StageResult(StageOutcome.WAITING, reason),
            QueueState.WAITING,
            delay=wait.seconds,
            why=why,
        )

    def _time_out(self, what: str, last: StepError | None = None) -> Fault:
        message = f"the stage's time-out of {format_duration(self._unit.timeout)} {what}"
        fault = Fault(message, code="STAGE_TIMEOUT", type=FailureType.TIMEOUT)
        if isinstance(last, Fault):
            fault.response, fault.rejection = last.response, last.rejection
        return fault

    def _failure(self, error: StepError) -> Failure:
        fault, shown = _as_fault(error), self._redactor.shown
        answer = fault.response and Answer(fault.response.status, shown(fault.response.body, _BODY_LENGTH))
        message = shown(str(error), _MESSAGE_LENGTH)
        return Failure(fault.type, fault.code, message, self._unit.name, fault.attempts, answer)


def _as_fault(error: StepError) -> Fault:
    """A user's code is put in the form of the others, by which dead letters are chosen."""
    if isinstance(error, Fault):
        return error
    code = snake_case(str(error.code)).upper()[:_CODE_LENGTH] or "STEP_ERROR"
    return Fault(str(error), code=code, transient=error.transient, retry_after=error.retry_after)


def _withheld(error: StepError, what: str) -> Fault:
    fault = _as_fault(error)
    fault.args = (f"{what} failed; the rest is withheld, because the step is sensitive",)
    fault.response = fault.response and Answer(fault.response.status, REDACTED)
    return fault
