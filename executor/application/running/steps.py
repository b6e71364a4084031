"""Runs the steps of a leg, from the one at which it stopped."""

import random
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from executor.application.checking.data import TooLarge, plain_copy
from executor.application.checking.source import Source, format_path
from executor.application.records import LeaseLost, Outdated, Place
from executor.application.running.hold import Hold, Terminated
from executor.application.running.legs import Leg, Restore
from executor.application.running.result import Outcome, StageResult
from executor.application.secrets import MissingSecret, Named, Secrets
from executor.application.step import (
    Effect,
    PlanInfo,
    StepContext,
    StepError,
    StepTypes,
    UndoContext,
    Wait,
    scope_for,
)
from executor.application.templates import RenderError, render_condition, unavailable
from executor.domain import limits
from executor.domain.failure import Answer, Failure, FailureType
from executor.domain.model import explain
from executor.domain.spec import Change, StepSpec
from executor.domain.task import Phase
from executor.domain.values import format_duration

_MESSAGE_LENGTH = 600
_BODY_LENGTH = 2000


class StageRun:
    def __init__(
        self, hold: Hold, change: Change, leg: Leg, types: StepTypes, secrets: Secrets, named: Named
    ) -> None:
        self._hold, self._leg, self._types, self._secrets, self._named = hold, leg, types, secrets, named
        self._stages = change.stages
        self._plan = PlanInfo(hold.task.plan_id, change.name, change.version)
        self._outputs = {step: self._unseal(output) for step, output in hold.workspace.outputs.items()}
        self._scope = scope_for(self._plan, change.vars, hold.task.tenant, self._outputs, secrets.get)
        # The current step has certainly not run. Of one that another turn reached, that is not known.
        self._untried = False

    def run(self, *, chained: bool) -> StageResult:
        try:
            return self._run(chained)
        except (LeaseLost, Outdated, Terminated):
            raise
        except StepError as error:
            return self._retry(error) if error.transient else self.fail(error)
        except RenderError as error:
            return self.fail(StepError(str(error), code="TEMPLATE", type=FailureType.VALIDATION))
        except Exception as error:  # A step may raise anything.
            return self.fail(StepError(f"{type(error).__name__}: {error}", code="STEP_CRASHED"))

    def fail(self, error: StepError) -> StageResult:
        hold, failure = self._hold, self._failure(error)
        hold.task.fail(failure, hold.now(), untried=self._untried)
        return hold.release(StageResult(Outcome.FAILED, str(failure)), Place.ENDED)

    def _run(self, chained: bool) -> StageResult:
        hold, leg = self._hold, self._leg
        phase = hold.task.phase
        if hold.task.progress is None:
            hold.task.start_stage(leg.name, leg.timeout, hold.now())
            self._untried = True
            if leg.when is not None and not render_condition(leg.when, self._scope):
                return self._end(Outcome.SKIPPED, chained)
        while True:
            step = leg.steps[hold.task.current.step]
            if hold.task.unsaved:
                acts = isinstance(step, dict) and self._types.effect(step) is not Effect.NONE
                hold.save(changes_tenant=acts and phase is Phase.STAGES)
            if hold.task.must_stop:
                hold.task.interrupt(hold.now(), untried=self._untried)
                return hold.release(StageResult(Outcome.INTERRUPTED), Place.RUNNABLE)
            if hold.time_left() <= 0:
                return self.fail(self._time_out("passed"))
            if isinstance(step, Restore):
                self._restore(step)
            elif wait := self._run_step(step):
                return self._wait(wait)
            hold.workspace.state.clear()
            if hold.task.current.step == len(leg.steps) - 1:
                return self._end(Outcome.COMPLETED, chained)
            hold.task.complete_step(hold.now())
            self._untried = True

    def _run_step(self, spec: StepSpec) -> Wait | None:
        hold, task = self._hold, self._hold.task
        try:
            step = self._types.build(spec, self._scope)
        except ValidationError as invalid:
            faults = "; ".join(f"{format_path(path)} {message}".strip() for path, message in explain(invalid))
            raise StepError(
                f"{spec['type']}: {faults}", code="INVALID_STEP", type=FailureType.VALIDATION
            ) from None
        attempt, self._untried = task.current.retries + 1, False
        output = step.run(
            StepContext(task.tenant, self._plan, task.idempotency_key, attempt, hold.workspace.state, hold)
        )
        if isinstance(output, Wait):
            return output
        if step.id:
            self._outputs[step.id] = output = _storable({**hold.workspace.outputs, step.id: output})[step.id]
            hold.keep_output(step.id, self._secrets.seal(output, self._named))
        return None

    def _restore(self, step: Restore) -> None:
        hold, undo = self._hold, self._hold.task.undo
        force = undo is not None and undo.request.force
        journal = hold.journal_of(step.stage, step.step)
        context = UndoContext(self._plan, journal, force, hold, self._types.resources)
        for effect in self._types.classes[step.type].restore(context):
            hold.task.leave(
                f"{self._stages[step.stage].name}: {self._shown(effect, _MESSAGE_LENGTH)}", hold.now()
            )

    def _unseal(self, output: object) -> object:
        try:
            return self._secrets.unseal(output)
        except MissingSecret as missing:
            return unavailable(f"this output holds a secret, and {missing}")

    def _end(self, outcome: Outcome, chained: bool) -> StageResult:
        hold, leg = self._hold, self._leg
        detail = leg.name if hold.undoing else ""
        hold.task.end_stage(hold.now(), last=leg.last, skipped=outcome is Outcome.SKIPPED)
        # Celery sends the chain's next link. Where a chain has no more links, the ledger sends a new one.
        place = Place.ENDED if leg.last else Place.SENT if chained else Place.RUNNABLE
        return hold.release(StageResult(outcome, detail), place)

    def _retry(self, error: StepError) -> StageResult:
        hold, policy = self._hold, self._leg.retry
        retries, failure = hold.task.current.retries, self._failure(error)
        if hold.time_left() <= 0:
            return self.fail(self._time_out(f"passed: {failure}", error))
        if retries >= policy.max_retries:
            return self.fail(error)
        delay = max(policy.backoff(retries, random.random()), error.retry_after)
        if delay >= hold.time_left():
            return self.fail(
                self._time_out(f"leaves no room for a retry in {format_duration(delay)}: {failure}", error)
            )
        hold.task.schedule_retry(failure, delay, hold.now())
        why = f"a retry after {failure.code} in stage {self._leg.name}"
        return hold.release(StageResult(Outcome.RETRYING, str(failure)), Place.WAITING, delay, why)

    def _wait(self, wait: Wait) -> StageResult:
        if wait.seconds >= self._hold.time_left():
            return self.fail(self._time_out(f"leaves no more room for {wait.reason}"))
        why = f"{wait.reason} in stage {self._leg.name}"
        return self._hold.release(StageResult(Outcome.WAITING, wait.reason), Place.WAITING, wait.seconds, why)

    def _time_out(self, what: str, cause: StepError | None = None) -> StepError:
        message = f"the stage's time-out of {format_duration(self._leg.timeout)} {what}"
        response = cause.response if cause else None
        return StepError(message, code="STAGE_TIMEOUT", type=FailureType.TIMEOUT, response=response)

    def _failure(self, error: StepError) -> Failure:
        answer = error.response and Answer(
            error.response.status, self._shown(error.response.body, _BODY_LENGTH)
        )
        message = self._shown(str(error), _MESSAGE_LENGTH)
        return Failure(error.type, error.code, message, self._leg.name, error.attempts, answer)

    def _shown(self, text: str, length: int) -> str:
        # Redact first: a secret that is cut in two would no longer be found.
        text = self._secrets.redact(text).encode(errors="replace").decode()
        return text[:length] + "…" * (len(text) > length)


def _storable(outputs: dict[str, Any]) -> dict[str, Any]:
    """The limit is for all of a Task's outputs, because each claim carries them all."""
    source = Source(outputs)
    with suppress(TooLarge):
        outputs = plain_copy(outputs, ("steps",), source, limits.OUTPUT_BYTES)
    if source.problems:
        raise StepError(f"the steps' outputs cannot be kept: {source.problems[0]}", code="BAD_OUTPUT")
    return outputs
