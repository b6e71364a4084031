"""Runs the steps of a work unit in order, and ends the stage, retries it or makes it wait."""

import random
from dataclasses import replace

from executor.broker.calls import Recall
from executor.domain.failure import OUTCOME_UNKNOWN, SUPERSEDED, Failure, FailureType
from executor.domain.outcomes import Fault, StepError, Suspended, Wait, Withdrawn
from executor.domain.spec import PlanDefinition, StepSpec
from executor.domain.superseding import keys_among
from executor.domain.task import Phase
from executor.domain.values import format_duration, snake_keys
from executor.engine.runner.failures import as_fault, failure_of, time_out_fault
from executor.engine.runner.later_plans import LaterPlans, changed_by
from executor.engine.runner.recall import recall
from executor.engine.runner.release import release
from executor.engine.runner.result import StageOutcome, StageResult
from executor.engine.runner.step_call import StepCaller
from executor.engine.runner.undo import plan_next_part
from executor.engine.runner.work_units import UnitStep, WorkUnit, spec_of
from executor.ledger.admission import Message
from executor.ledger.queue_state import QueueState
from executor.steps.context.leased_task import LeasedTask
from executor.steps.context.redactor import Redactor
from executor.steps.types import StepTypes
from executor.telemetry.metrics import Timed
from executor.templates.render import RenderError, render_condition
from executor.templates.secrets import MissingSecret

_REASON_LENGTH = 200


class StageRun:
    """One claim's run of a work unit. Whatever returns a StageResult has released the Task."""

    def __init__(
        self,
        leased: LeasedTask,
        definition: PlanDefinition,
        unit: WorkUnit,
        types: StepTypes,
        redactor: Redactor,
        later_plans: LaterPlans,
    ) -> None:
        self._leased, self._unit, self._types, self._definition = leased, unit, types, definition
        self._redactor, self._later_plans = redactor, later_plans
        self._caller = StepCaller(leased, definition, types, redactor)

    def run(self, link: Message | None) -> StageResult:
        """Runs the unit from its current step, which is the first unless an earlier claim got further."""
        try:
            with self._redactor.guarding_log():
                return self._run(link)
        except Withdrawn:
            return self._interrupt(untried=True)
        except Suspended:
            return self._suspend()
        except StepError as error:
            return self._retry(error) if error.transient else self.fail(error)
        except (RenderError, MissingSecret) as error:
            return self.fail(Fault(str(error), code="TEMPLATE", type=FailureType.VALIDATION))

    def fail(self, error: StepError) -> StageResult:
        """Fails the Task. If its step has dispatched work, that is recalled first, which may mean a wait."""
        leased, failure = self._leased, self._failure(error)
        if leased.task.watched:
            if isinstance(found := recall(leased, self._spec, self._types, self._caller), StageResult):
                return found
            self._caller.untried = found is Recall.NEVER_STARTED
            if found is Recall.NEVER_STARTED and failure.code == "STAGE_TIMEOUT":
                why = self._types.why_never_started(self._spec, self._redactor.variables, self._unit.timeout)
                failure = replace(failure, message=self._redactor.redact(why)) if why else failure
            if found is Recall.STOPPED and not self._types.of(self._spec).may_repeat(snake_keys(self._spec)):
                message = (
                    f"{failure.message}; {self._types.describe(self._spec)} may have done part of its work"
                )
                failure = replace(failure, code=OUTCOME_UNKNOWN, message=message)
        elif as_fault(error).untried:
            self._caller.untried = True
        self._time_stage(StageOutcome.FAILED)
        leased.task.fail(
            failure, leased.now(), untried=self._caller.untried, rejection=as_fault(error).rejection
        )
        return release(leased, StageResult(StageOutcome.FAILED, str(failure)), QueueState.ENDED)

    def stop(self) -> StageResult | None:
        """Recalls the step's dispatched work, for a cancel or a rollback.

        Returns None if the work has finished, and the stage may run to its end.
        """
        if isinstance(found := recall(self._leased, self._spec, self._types, self._caller), StageResult):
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

    def _suspend(self) -> StageResult:
        leased = self._leased
        leased.task.suspend(leased.now())
        leased.task.stand_by(leased.now(), paused=not leased.task.request)
        return release(leased, StageResult(StageOutcome.PAUSED), QueueState.READY)

    def _run(self, link: Message | None) -> StageResult:
        leased, unit = self._leased, self._unit
        if leased.task.progress is None:
            self._start()
            if unit.when is not None and not render_condition(unit.when, self._redactor.variables):
                return self._end(StageOutcome.SKIPPED, link)
        while True:
            step = unit.steps[leased.task.current.step]
            rendered: StepSpec = {}
            if leased.task.unsaved:
                self._save_before(step, rendered)
            if leased.task.must_stop:
                if leased.task.watched and (result := self.stop()):
                    return result
                return self._interrupt(untried=self._caller.untried)
            if leased.time_left() <= 0:
                return self.fail(self._time_out("expired"))
            if wait := self._caller.call(step, rendered):
                return self._wait(wait)
            leased.succeed()
            if leased.time_left() <= 0:
                return self.fail(self._time_out("expired"))
            leased.workspace.state.clear()
            if leased.task.current.step == len(unit.steps) - 1:
                return self._end(StageOutcome.COMPLETED, link)
            leased.task.complete_step(leased.now())
            self._caller.untried = True

    def _start(self) -> None:
        leased, unit, task = self._leased, self._unit, self._leased.task
        if not (task.tried or task.checkpoint or leased.undoing):
            self._redactor.outputs.start_over()
        task.start_stage(unit.name, unit.timeout, leased.now(), leased.waited, self._steps_with_undo())
        self._caller.untried = True

    def _steps_with_undo(self) -> list[int]:
        if self._leased.task.phase is not Phase.STAGES:
            return []
        return [at for at, step in enumerate(self._unit.steps) if self._types.has_undo(spec_of(step))]

    def _save_before(self, step: UnitStep, rendered: StepSpec) -> None:
        """Commits the Task, and with it what the step is about to change, unless the step will do that."""
        leased = self._leased
        if isinstance(step, dict) and self._types.effect(step).changes_tenant:
            self._note_change(step, rendered)
        if not (isinstance(step, dict) and leased.task.starting and self._types.of(step).commits_first):
            leased.save()

    def _note_change(self, step: StepSpec, rendered: StepSpec) -> None:
        leased = self._leased
        subjects = self._types.subjects(step, self._redactor.variables, rendered) or []
        forward = leased.task.phase is Phase.STAGES
        if forward and (later := self._later_plans.barring_write(leased.task, subjects)):
            raise StepError(changed_by(later), code=SUPERSEDED)
        keys = keys_among(subjects)
        secret_keys = keys if keys and self._redactor.writes_secret(step, self._types.render) else ()
        leased.note_change(subjects if forward else None, secret_keys)

    def _end(self, outcome: StageOutcome, link: Message | None) -> StageResult:
        leased, unit = self._leased, self._unit
        detail = unit.name if leased.undoing else ""
        self._time_stage(outcome)
        leased.task.end_stage(leased.now(), last=unit.last, skipped=outcome is StageOutcome.SKIPPED)
        if leased.undoing:
            plan_next_part(leased.task, self._definition, self._types, leased.now())
        if leased.task.status.ended:
            queue_state = QueueState.ENDED
        elif link:
            queue_state = QueueState.SENT
        else:
            # The chain has no more links, so admission will send a new chain.
            queue_state = QueueState.RUNNABLE
        return release(leased, StageResult(outcome, detail), queue_state, link=link)

    def _time_stage(self, outcome: StageOutcome) -> None:
        leased = self._leased
        if progress := leased.task.progress:
            began = progress.deadline - self._unit.timeout * 1000
            leased.measures.time(Timed.STAGE, leased.now() - began, outcome)

    def _retry(self, error: StepError) -> StageResult:
        """Schedules another try of the step, or fails the Task if the retries or the time have run out."""
        leased, policy = self._leased, self._unit.retry
        retries, failure = leased.task.current.retries, self._failure(error)
        if leased.time_left() <= 0:
            last = failure.message if failure.code == "STAGE_TIMEOUT" else failure
            return self.fail(self._time_out(f"expired: {last}", error))
        if retries >= policy.max_retries:
            return self.fail(error)
        delay = max(policy.backoff(retries, random.random()), error.retry_after)
        if delay >= leased.time_left():
            what = f"leaves no time for a retry in {format_duration(min(delay, 1e9))}: {failure}"
            return self.fail(self._time_out(what, error))
        leased.task.schedule_retry(failure, delay, leased.now())
        why = f"a retry after {failure.code} in stage {self._unit.name}"
        return release(
            leased, StageResult(StageOutcome.RETRYING, str(failure)), QueueState.WAITING, delay=delay, why=why
        )

    def _wait(self, wait: Wait) -> StageResult:
        reason = self._redactor.shown(str(wait.reason), _REASON_LENGTH)
        if wait.seconds >= self._leased.time_left():
            return self.fail(self._time_out(f"leaves no more time for {reason}"))
        why = f"{reason} in stage {self._unit.name}"
        return release(
            self._leased,
            StageResult(StageOutcome.WAITING, reason),
            QueueState.WAITING,
            delay=wait.seconds,
            why=why,
        )

    def _time_out(self, what: str, last: StepError | None = None) -> Fault:
        return time_out_fault(self._unit.timeout, what, last)

    def _failure(self, error: StepError) -> Failure:
        return failure_of(error, self._unit.name, self._redactor)
