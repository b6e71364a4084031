"""Runs the steps of a stage, from the one at which it stopped."""

import random
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from pydantic import ValidationError

from executor.application.checking.data import TooLarge, plain_copy
from executor.application.checking.source import Source, format_path
from executor.application.records import LeaseLost, Outdated, Place
from executor.application.running.hold import Hold
from executor.application.secrets import MissingSecret, Named, Secrets
from executor.application.step import PlanInfo, StepContext, StepError, StepTypes, Wait, scope_for
from executor.application.templates import RenderError, render_condition, unavailable
from executor.domain import limits
from executor.domain.failure import Failure, FailureType
from executor.domain.model import explain
from executor.domain.spec import Change, StepSpec
from executor.domain.values import format_duration

_MESSAGE_LENGTH = 600


class Outcome(StrEnum):
    COMPLETED = "completed"
    SKIPPED = "skipped"
    WAITING = "waiting"
    RETRYING = "retrying"
    FAILED = "failed"
    PAUSED = "paused"
    CANCELLED = "cancelled"
    REQUEUED = "requeued"
    DUPLICATE = "duplicate"
    TWIN = "twin"
    ABANDONED = "abandoned"


@dataclass(frozen=True)
class StageResult:
    outcome: Outcome
    detail: str = ""
    # The ledger has stored it as the stage's Celery result, which saves two round trips.
    committed: bool = False

    def __str__(self) -> str:
        return f"{self.outcome}: {self.detail}" if self.detail else self.outcome.value


class StageRun:
    def __init__(
        self, hold: Hold, change: Change, types: StepTypes, secrets: Secrets, named: Named, chained: bool
    ) -> None:
        self._hold, self._task, self._types, self._secrets = hold, hold.task, types, secrets
        self._named, self._chained = named, chained
        self._stage = change.stages[hold.task.stage]
        self._last = hold.task.stage == len(change.stages) - 1
        self._policy = self._stage.retry or change.retry
        self._plan = PlanInfo(hold.task.plan_id, change.name, change.version)
        self._outputs = {step: self._unseal(output) for step, output in hold.workspace.outputs.items()}
        self._scope = scope_for(self._plan, change.vars, hold.task.tenant, self._outputs, secrets.get)

    def run(self) -> StageResult:
        try:
            return self._run()
        except (LeaseLost, Outdated):
            raise
        except StepError as error:
            return self._retry(error) if error.transient else self.fail(error)
        except RenderError as error:
            return self.fail(StepError(str(error), code="TEMPLATE", type=FailureType.VALIDATION))
        except Exception as error:  # A step may raise anything.
            return self.fail(StepError(f"{type(error).__name__}: {error}", code="STEP_CRASHED"))

    def fail(self, error: StepError) -> StageResult:
        failure = self._failure(error)
        self._task.fail(failure, self._hold.now())
        self._hold.workspace.state.clear()
        self._hold.commit(Place.ENDED)
        return StageResult(Outcome.FAILED, str(failure))

    def _run(self) -> StageResult:
        hold, task, stage = self._hold, self._task, self._stage
        if task.progress is None:
            task.start_stage(stage.name, stage.timeout, hold.now())
            if stage.when is not None and not render_condition(stage.when, self._scope):
                return self._end(Outcome.SKIPPED)
        while True:
            if task.unsaved:
                hold.save()
            if hold.time_left() <= 0:
                return self.fail(self._time_out("passed"))
            if wait := self._run_step(stage.steps[task.current.step]):
                return self._wait(wait)
            hold.workspace.state.clear()
            if task.current.step == len(stage.steps) - 1:
                return self._end(Outcome.COMPLETED)
            task.complete_step(hold.now())

    def _run_step(self, spec: StepSpec) -> Wait | None:
        hold, task = self._hold, self._task
        try:
            step = self._types.build(spec, self._scope)
        except ValidationError as invalid:
            faults = "; ".join(f"{format_path(path)} {message}".strip() for path, message in explain(invalid))
            raise StepError(
                f"{spec['type']}: {faults}", code="INVALID_STEP", type=FailureType.VALIDATION
            ) from None
        attempt = task.current.retries + 1
        output = step.run(
            StepContext(task.tenant, self._plan, task.idempotency_key, attempt, hold.workspace.state, hold)
        )
        if isinstance(output, Wait):
            return output
        if step.id:
            self._outputs[step.id] = output = _storable({**hold.workspace.outputs, step.id: output})[step.id]
            hold.keep_output(step.id, self._secrets.seal(output, self._named))
        return None

    def _unseal(self, output: object) -> object:
        try:
            return self._secrets.unseal(output)
        except MissingSecret as missing:
            return unavailable(f"this output holds a secret, and {missing}")

    def _end(self, outcome: Outcome) -> StageResult:
        self._task.end_stage(self._hold.now(), last=self._last, skipped=outcome is Outcome.SKIPPED)
        # Celery sends the chain's next link. Where a long chain's part ends, the ledger sends the next part.
        place = Place.ENDED if self._last else Place.SENT if self._chained else Place.RUNNABLE
        return self._succeed(StageResult(outcome), place)

    def _succeed(self, result: StageResult, place: Place, delay: float = 0, why: str = "") -> StageResult:
        self._hold.commit(place, delay, why, result=str(result))
        return replace(result, committed=True)

    def _retry(self, error: StepError) -> StageResult:
        retries, failure = self._task.current.retries, self._failure(error)
        if self._hold.time_left() <= 0:
            return self.fail(self._time_out(f"passed: {failure}"))
        if retries >= self._policy.max_retries:
            return self.fail(error)
        delay = max(self._policy.backoff(retries, random.random()), error.retry_after)
        if delay >= self._hold.time_left():
            return self.fail(
                self._time_out(f"leaves no room for a retry in {format_duration(delay)}: {failure}")
            )
        self._task.schedule_retry(failure, delay, self._hold.now())
        self._hold.commit(Place.WAITING, delay, f"a retry after {failure.code} in stage {self._stage.name}")
        return StageResult(Outcome.RETRYING, str(failure))

    def _wait(self, wait: Wait) -> StageResult:
        if wait.seconds >= self._hold.time_left():
            return self.fail(self._time_out(f"leaves no more room for {wait.reason}"))
        why = f"{wait.reason} in stage {self._stage.name}"
        return self._succeed(StageResult(Outcome.WAITING, wait.reason), Place.WAITING, wait.seconds, why)

    def _time_out(self, what: str) -> StepError:
        message = f"the stage's time-out of {format_duration(self._stage.timeout)} {what}"
        return StepError(message, code="STAGE_TIMEOUT", type=FailureType.TIMEOUT)

    def _failure(self, error: StepError) -> Failure:
        # Redact first: a secret that is cut in two would no longer be found.
        message = self._secrets.redact(str(error)).encode(errors="replace").decode()
        if len(message) > _MESSAGE_LENGTH:
            message = message[:_MESSAGE_LENGTH] + "…"
        return Failure(error.type, error.code, message, self._stage.name)


def _storable(outputs: dict[str, Any]) -> dict[str, Any]:
    """The limit is for all of a Task's outputs, because each claim carries them all."""
    source = Source(outputs)
    with suppress(TooLarge):
        outputs = plain_copy(outputs, ("steps",), source, limits.OUTPUT_BYTES)
    if source.problems:
        raise StepError(f"the steps' outputs cannot be kept: {source.problems[0]}", code="BAD_OUTPUT")
    return outputs
