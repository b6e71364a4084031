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
from executor.domain.spec import Change, StepSpec
from executor.domain.superseding import keys_among
from executor.domain.task import Phase
from executor.domain.values import format_duration, snake_case, snake_keys
from executor.engine.runner.leased_task import Hold
from executor.engine.runner.outputs import Records
from executor.engine.runner.recalling import recall
from executor.engine.runner.redactor import Vault
from executor.engine.runner.result import Outcome, StageResult
from executor.engine.runner.superseding import Superseding, changed_by
from executor.engine.runner.undo import plan_next_part
from executor.engine.runner.work_units import Leg, LegStep, Restore, Reverse, spec_of
from executor.ledger.admission import Message
from executor.ledger.claims import LeaseLost
from executor.ledger.errors import Outdated
from executor.ledger.queue_state import Place
from executor.steps.base import BaseStep, Effect
from executor.steps.context import Journal, RestoreContext, RunContext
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
        self, hold: Hold, change: Change, leg: Leg, types: StepTypes, vault: Vault, superseding: Superseding
    ) -> None:
        self._hold, self._leg, self._types, self._change = hold, leg, types, change
        self._vault, self._superseding = vault, superseding
        self._plan, self._outputs, self._scope = vault.plan, vault.outputs, vault.scope
        # The current step has certainly not run. Of one that another turn reached, that is not known.
        self._untried = False

    def run(self, link: Message | None) -> StageResult:
        try:
            with self._vault.guarding_log():
                return self._run(link)
        except Withdrawn:
            return self._interrupt(untried=True)
        except StepError as error:
            return self._retry(error) if error.transient else self.fail(error)
        except (RenderError, MissingSecret) as error:
            return self.fail(Fault(str(error), code="TEMPLATE", type=FailureType.VALIDATION))

    def fail(self, error: StepError) -> StageResult:
        hold, failure = self._hold, self._failure(error)
        if hold.task.watched:
            if isinstance(found := recall(hold, self._spec, self._types), StageResult):
                return found
            self._untried = found is Recall.NEVER_STARTED
        self._time_stage(Outcome.FAILED)
        hold.task.fail(failure, hold.now(), untried=self._untried, rejection=_as_fault(error).rejection)
        return hold.release(StageResult(Outcome.FAILED, str(failure)), Place.ENDED)

    def stop(self) -> StageResult | None:
        """Recall the step's work, for a cancel or a rollback. None if the stage is to go on to its end."""
        if isinstance(found := recall(self._hold, self._spec, self._types), StageResult):
            return found
        if found is Recall.FINISHED and not self._hold.task.must_stop:
            return None
        return self._interrupt(untried=found is Recall.NEVER_STARTED)

    @property
    def _spec(self) -> StepSpec:
        return spec_of(self._leg.steps[self._hold.task.current.step])

    def _interrupt(self, *, untried: bool) -> StageResult:
        self._hold.task.interrupt(self._hold.now(), untried=untried)
        return self._hold.release(StageResult(Outcome.INTERRUPTED), Place.RUNNABLE)

    def _run(self, link: Message | None) -> StageResult:
        hold, leg = self._hold, self._leg
        if hold.task.progress is None:
            if not (hold.task.tried or hold.task.checkpoint or hold.undoing):
                self._outputs.start_over()
            hold.task.start_stage(leg.name, leg.timeout, hold.now(), hold.waited, self._steps_with_undo())
            self._untried = True
            if leg.when is not None and not render_condition(leg.when, self._scope):
                return self._end(Outcome.SKIPPED, link)
        while True:
            step = leg.steps[hold.task.current.step]
            if hold.task.unsaved:
                self._save_before(step)
            if hold.task.must_stop:
                return (hold.task.watched and self.stop()) or self._interrupt(untried=self._untried)
            if hold.time_left() <= 0:
                return self.fail(self._time_out("passed"))
            if wait := self._attempt(step):
                return self._wait(wait)
            hold.succeed()
            if hold.time_left() <= 0:
                return self.fail(self._time_out("passed"))
            hold.workspace.state.clear()
            if hold.task.current.step == len(leg.steps) - 1:
                return self._end(Outcome.COMPLETED, link)
            hold.task.complete_step(hold.now())
            self._untried = True

    def _steps_with_undo(self) -> list[int]:
        if self._hold.task.phase is not Phase.STAGES:
            return []
        return [at for at, step in enumerate(self._leg.steps) if self._types.of(spec_of(step)).has_undo]

    def _save_before(self, step: LegStep) -> None:
        """Commit, with what the step is about to change."""
        hold = self._hold
        if not isinstance(step, dict) or not self._types.effect(step).changes_tenant:
            hold.save()
            return
        subjects, forward = self._types.subjects(step, self._scope) or [], hold.task.phase is Phase.STAGES
        if forward and (later := self._superseding.of_write(hold.task, subjects)):
            raise StepError(changed_by(later), code=SUPERSEDED)
        keys = keys_among(subjects)
        secret_keys = keys if keys and self._vault.writes_secret(step) else ()
        hold.save(subjects=subjects if forward else None, secret_keys=secret_keys)

    def _attempt(self, step: LegStep) -> Wait | None:
        """What a sensitive step says may hold a credential that nobody knows of yet, so it is withheld."""
        spec = spec_of(step)
        withheld = bool(spec.get("sensitive")) and not isinstance(step, Restore)
        try:
            wait = self._enter(step)
            return Wait(wait.seconds) if wait and withheld else wait
        except (LeaseLost, Outdated, Terminated, Withdrawn, NewerFormat, RenderError, MissingSecret):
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
                self._hold.task.id,
                self._vault.shown("".join(lines), _TRACE_LENGTH),
            )
            message = f"{type(error).__name__}: {REDACTED if withheld else error}"
            raise StepError(message, code="STEP_CRASHED") from None

    def _enter(self, step: LegStep) -> Wait | None:
        hold, spec = self._hold, spec_of(step)
        try:
            with hold.inside(
                self._types.describe(spec), fenced=self._types.effect(spec) is Effect.JOURNALLED
            ):
                return self._run_step(step) if isinstance(step, dict) else self._undo_step(step)
        except (Terminated, SystemExit) as stop:
            # The turn is about to be thrown away, so what the step may have sent is committed first.
            if isinstance(stop, SystemExit) and self._types.of(spec).acts_late(snake_keys(spec)):
                hold.doubt()
            if hold.task.unsaved:
                with suppress(LeaseLost, Outdated):
                    hold.save()
            raise

    def _run_step(self, spec: StepSpec) -> Wait | None:
        step = self._build(self._types.render(spec, self._scope))
        if not self._hold.undoing and (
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
        context, state = self._context(), self._hold.workspace.state
        for done in range(state.get("reversed", 0), len(runs)):
            fields, records = runs[-1 - done]
            own = replace(context, idempotency_key=f"{context.idempotency_key}-{done}")
            if wait := self._build(fields).undo(own, replace(journal, own=records)):
                return wait
            if done + 1 < len(runs):
                state.clear()
                state["reversed"] = done + 1
                self._hold.save()
        return None

    def _undo_step(self, step: Restore | Reverse) -> Wait | None:
        hold, undo = self._hold, self._hold.task.undo
        journal = hold.journal_of(step.stage, step.step)
        stage = self._change.stages[step.stage]
        # The step's code has lost its `undo` since it ran.
        if self._types.effect(step.spec) in (Effect.LASTING, Effect.NONE):
            hold.task.leave(f"{stage.name}: {self._types.describe(step.spec)}", hold.now())
            return None
        if isinstance(step, Reverse):
            return self._reverse(step.spec, journal)
        force = undo is not None and undo.request.force
        context = RestoreContext(self._plan, journal, force, hold, self._types.resources)
        for effect in self._types.of(step.spec).restore(context):
            shown = self._vault.shown(effect, _MESSAGE_LENGTH)
            hold.task.leave(f"{stage.name}: {shown}", hold.now())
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
        hold, task = self._hold, self._hold.task
        attempt, state = task.current.retries + 1, hold.workspace.state
        return RunContext(task.tenant, self._plan, task.idempotency_key, attempt, state, hold, self._vault)

    def _end(self, outcome: Outcome, link: Message | None) -> StageResult:
        hold, leg = self._hold, self._leg
        detail = leg.name if hold.undoing else ""
        self._time_stage(outcome)
        hold.task.end_stage(hold.now(), last=leg.last, skipped=outcome is Outcome.SKIPPED)
        if hold.undoing:
            plan_next_part(hold.task, self._change, self._types, hold.now())
        # Where a chain has no more links, admission sends a new one.
        place = Place.ENDED if hold.task.status.ended else Place.SENT if link else Place.RUNNABLE
        return hold.release(StageResult(outcome, detail), place, link=link)

    def _time_stage(self, outcome: Outcome) -> None:
        hold = self._hold
        if progress := hold.task.progress:
            began = progress.deadline - self._leg.timeout * 1000
            hold.measures.time(Timed.STAGE, hold.now() - began, outcome)

    def _retry(self, error: StepError) -> StageResult:
        hold, policy = self._hold, self._leg.retry
        retries, failure = hold.task.current.retries, self._failure(error)
        if hold.time_left() <= 0:
            return self.fail(self._time_out(f"passed: {failure}", error))
        if retries >= policy.max_retries:
            return self.fail(error)
        delay = max(policy.backoff(retries, random.random()), error.retry_after)
        if delay >= hold.time_left():
            what = f"leaves no room for a retry in {format_duration(min(delay, 1e9))}: {failure}"
            return self.fail(self._time_out(what, error))
        hold.task.schedule_retry(failure, delay, hold.now())
        why = f"a retry after {failure.code} in stage {self._leg.name}"
        return hold.release(StageResult(Outcome.RETRYING, str(failure)), Place.WAITING, delay=delay, why=why)

    def _wait(self, wait: Wait) -> StageResult:
        reason = self._vault.shown(str(wait.reason), _REASON_LENGTH)
        if wait.seconds >= self._hold.time_left():
            return self.fail(self._time_out(f"leaves no more room for {reason}"))
        why = f"{reason} in stage {self._leg.name}"
        return self._hold.release(
            StageResult(Outcome.WAITING, reason), Place.WAITING, delay=wait.seconds, why=why
        )

    def _time_out(self, what: str, last: StepError | None = None) -> Fault:
        message = f"the stage's time-out of {format_duration(self._leg.timeout)} {what}"
        fault = Fault(message, code="STAGE_TIMEOUT", type=FailureType.TIMEOUT)
        if isinstance(last, Fault):
            fault.response, fault.rejection = last.response, last.rejection
        return fault

    def _failure(self, error: StepError) -> Failure:
        fault, shown = _as_fault(error), self._vault.shown
        answer = fault.response and Answer(fault.response.status, shown(fault.response.body, _BODY_LENGTH))
        message = shown(str(error), _MESSAGE_LENGTH)
        return Failure(fault.type, fault.code, message, self._leg.name, fault.attempts, answer)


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
