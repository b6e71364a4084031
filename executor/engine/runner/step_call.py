"""Calls one step: renders its fields, and runs, restores or undoes it."""

import logging
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from pydantic import ValidationError

from executor.broker.calls import Recall
from executor.domain.errors import NewerFormat
from executor.domain.failure import FailureType
from executor.domain.model import explain
from executor.domain.outcomes import (
    Crash,
    Fault,
    InvalidStep,
    StepError,
    Suspended,
    Terminated,
    Wait,
    Withdrawn,
)
from executor.domain.source import format_path
from executor.domain.spec import DEFAULT_TIMEOUT, PlanDefinition, StageSpec, StepSpec
from executor.domain.task import Phase
from executor.domain.values import snake_keys
from executor.engine.runner.failures import without_details
from executor.engine.runner.work_units import Restore, Reverse, UnitStep, next_unit, spec_of
from executor.ledger.claims import LeaseLost
from executor.ledger.errors import Outdated
from executor.ledger.logs import Origin
from executor.steps.base import BaseStep, Effect
from executor.steps.context import Journal, RestoreContext, RunContext
from executor.steps.context.leased_task import LeasedTask
from executor.steps.context.once_key import once_key
from executor.steps.context.outputs import Records
from executor.steps.context.redactor import Redactor
from executor.steps.context.step_log import StepLog
from executor.steps.effects import rollback_runs, undoes_earlier
from executor.steps.types import StepTypes
from executor.templates.find import reads_outputs
from executor.templates.render import RenderError
from executor.templates.secrets import REDACTED, MissingSecret

log = logging.getLogger(__name__)

_TRACE_LENGTH = 20_000
_EFFECT_LENGTH = 600


class _Run(NamedTuple):
    """The fields with which a step ran, and what it journalled meanwhile."""

    fields: StepSpec
    records: Records


class StepCaller:
    # The log of the step that is being called.
    _log: StepLog

    def __init__(
        self, leased: LeasedTask, definition: PlanDefinition, types: StepTypes, redactor: Redactor
    ) -> None:
        self._leased, self._definition, self._types, self._redactor = leased, definition, types, redactor
        self._plan, self._outputs, self._variables = redactor.plan, redactor.outputs, redactor.variables
        # True if the current step has certainly not run. A step that an earlier claim reached may have.
        self.untried = False

    def call(self, step: UnitStep, rendered: StepSpec) -> Wait | None:
        """Runs the step, and turns a crash into a StepError. `rendered` has fields that are known already.

        A sensitive step's log, its error and its reason for waiting are withheld. They may contain a
        credential that the redactor has not seen yet.
        """
        spec = spec_of(step)
        withheld = bool(spec.get("sensitive")) and not isinstance(step, Restore)
        self._open_log(spec)
        try:
            wait = self._enter(step, rendered)
            return Wait(wait.seconds) if wait and withheld else wait
        except (Outdated, Withdrawn, Suspended, NewerFormat, RenderError, MissingSecret):
            raise
        except StepError as error:
            if not withheld:
                raise
            raise without_details(error, self._types.describe(spec)) from None
        except Exception as error:  # A step may raise anything.
            crash = Crash.of(error)
            trace = self._redactor.shown(crash.frames if withheld else crash.trace, _TRACE_LENGTH)
            log.warning("A step of %s crashed:\n%s", self._leased.task.id, trace)
            self._log.write(crash.trace)
            message = f"{crash.name}: {REDACTED if withheld else crash.message}"
            raise StepError(message, code="STEP_CRASHED") from None
        finally:
            self._log.close()

    def recall(self, spec: StepSpec) -> Recall:
        with closing(self._open_log(spec)):
            return self._types.recall(spec, self._variables, self._context(spec, spec))

    def _open_log(self, spec: StepSpec) -> StepLog:
        origin = partial(self._origin, spec)
        self._log = StepLog(self._leased, self._redactor, origin, withheld=bool(spec.get("sensitive")))
        return self._log

    def _origin(self, spec: StepSpec) -> Origin:
        task = self._leased.task
        progress, unit = task.current, next_unit(self._definition, task, self._types)
        return Origin(
            stage=progress.stage,
            started_at=progress.deadline - round((unit.timeout if unit else DEFAULT_TIMEOUT) * 1000),
            step=progress.step + 1,
            type=spec["type"],
            attempt=progress.retries + 1,
            lost_workers=self._leased.lost_workers,
        )

    def _enter(self, step: UnitStep, rendered: StepSpec) -> Wait | None:
        leased, spec, was_untried = self._leased, spec_of(step), self.untried
        try:
            with leased.inside(
                self._types.describe(spec), fenced=self._types.effect(spec) is Effect.JOURNALLED
            ):
                return self._run_step(step, rendered) if isinstance(step, dict) else self._undo_step(step)
        except InvalidStep as invalid:
            self.untried = was_untried
            faults = "; ".join(
                f"{format_path(path)}: {why}".removeprefix(": ") for path, why in invalid.flaws
            )
            raise Fault(
                f"{spec['type']}: {faults}", code="INVALID_STEP", type=FailureType.VALIDATION
            ) from None
        except (Terminated, SystemExit) as stop:
            # The Task in memory is about to be discarded, so first commit the doubt about what the step has
            # sent.
            if isinstance(stop, SystemExit) and self._types.of(spec).acts_late(snake_keys(spec)):
                leased.doubt()
            if leased.task.unsaved:
                with suppress(LeaseLost, Outdated):
                    leased.save()
            raise

    def _run_step(self, spec: StepSpec, rendered: StepSpec) -> Wait | None:
        step = self._build(fields := self._types.render(spec, self._variables, rendered))
        if not self._leased.undoing and self._undo_may_render(step, spec):
            self._outputs.note_reading(spec)
        self.untried = False
        output = step.run(self._context(spec, fields))
        if isinstance(output, Wait):
            return output
        if step.id or step.sensitive:
            self._outputs.keep(step.id, output)
        return None

    def _undo_may_render(self, step: BaseStep, spec: StepSpec) -> bool:
        """Tells whether an undo may render the step's fields, and so needs the outputs that they read."""
        announces = self._types.effect(spec) is Effect.ANNOUNCEMENT
        return step.acts_by_users_code or self._types.has_undo(spec) or announces

    def _reverse(self, step: Reverse, journal: Journal) -> Wait | None:
        """Calls the step's `undo` once for each set of fields with which it ran, the latest first."""
        spec, runs = step.spec, list[_Run]()
        for outputs, records in self._outputs.readings(journal.own):
            fields = self._types.render(spec, {**self._variables, "steps": outputs})
            if runs and runs[-1].fields == fields:
                runs[-1].records.extend(records)
            else:
                runs.append(_Run(fields, list(records)))
        definition, task, state = self._definition, self._leased.task, self._leased.workspace.state
        stage = definition.stages[step.stage]
        context = replace(
            self._context(spec, spec, stage),
            rollback_follows=rollback_runs(stage, task, self._types),
            earlier_undone=undoes_earlier(definition, task, step.stage, step.step, self._types),
            has_succeeded=len(runs) == 1 and task.has_passed(step.stage, step.step),
        )
        for done in range(state.get("reversed", 0), len(runs)):
            fields, records = runs[-1 - done]
            own = replace(
                context,
                idempotency_key=f"{context.idempotency_key}-{done}",
                once_key=partial(once_key, task, (step.stage, step.step), spec, fields, self._redactor),
            )
            if wait := self._build(fields).undo(own, replace(journal, own=records)):
                return wait
            if done + 1 < len(runs):
                state.clear()
                state["reversed"] = done + 1
                self._leased.save()
        return None

    def _undo_step(self, step: Restore | Reverse) -> Wait | None:
        leased = self._leased
        journal = leased.journal_of(step.stage, step.step)
        stage = self._definition.stages[step.stage]
        # A deploy has removed the step's `undo` since the step ran.
        if self._types.effect(step.spec) in (Effect.LASTING, Effect.NONE) and not self._types.has_undo(
            step.spec
        ):
            leased.task.leave(f"{stage.name}: {self._types.describe(step.spec)}", leased.now())
            return None
        if isinstance(step, Reverse):
            return self._reverse(step, journal)
        context = RestoreContext(self._plan, journal, leased.force, leased, self._types.resources)
        for effect in self._types.of(step.spec).restore(context):
            shown = self._redactor.shown(effect, _EFFECT_LENGTH)
            leased.task.leave(f"{stage.name}: {shown}", leased.now())
        return None

    def _build(self, fields: StepSpec) -> BaseStep:
        try:
            return self._types.validate(fields)
        except ValidationError as invalid:
            raise InvalidStep(explain(invalid)) from None

    def _context(self, spec: StepSpec, fields: StepSpec, undone: StageSpec | None = None) -> RunContext:
        """Returns the step's context. `undone` is the step's stage, if this is for its `undo`."""
        leased, task = self._leased, self._leased.task
        is_forward = task.phase is Phase.STAGES

        def leave(what: str) -> None:
            shown = self._redactor.shown(what, _EFFECT_LENGTH)
            leased.task.leave(f"{undone.name if undone else task.current.stage}: {shown}", leased.now())

        return RunContext(
            tenant=task.tenant,
            plan=self._plan,
            idempotency_key=task.idempotency_key,
            attempt=task.current.retries + 1,
            state=leased.workspace.state,
            guard=leased,
            redactor=self._redactor,
            log=self._log.write,
            leave=leave,
            once_key=partial(once_key, task, None, spec, fields, self._redactor),
            rollback_follows=False,
            earlier_undone=False,
            has_succeeded=is_forward
            and task.has_passed(task.stage, task.current.step)
            and not reads_outputs(spec),
            spec=spec,
            folder=self._definition.folder,
        )
