"""Repeats a check or reads a receipt, and words what was found without any secret."""

import logging
import re
import time
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import ValidationError

from executor.databases.session import Busy
from executor.domain.failure import FAIL_WHEN, OUTCOME_UNKNOWN
from executor.domain.model import explain
from executor.domain.outcomes import Crash, Fault, InvalidStep, StepError, Wait
from executor.domain.spec import PlanDefinition, StepSpec
from executor.domain.task import Task
from executor.domain.text import abridged, plain
from executor.domain.values import as_text, snake_keys
from executor.steps.base import BaseStep, Effect
from executor.steps.context import RunContext
from executor.steps.context.redactor import Redactor, SecretUse
from executor.steps.custom.adapter import Custom
from executor.steps.types import StepTypes
from executor.templates.find import templates_in
from executor.templates.render import RenderError, references, unavailable
from executor.templates.secrets import MissingSecret, Secrets
from executor.verify.reading import ReadOnlyTask
from executor.verify.views import Finding, VerifyResult

log = logging.getLogger(__name__)

_TRIES, _PAUSE_SECONDS = 3, 0.5
# A step that has failed is not tried again after this long.
_PATIENCE_SECONDS = 5
# A step that only waits, as for a free connection, is tried for this long.
_WAIT_SECONDS = 15
_DETAIL_LENGTH = 300
# The codes of a check that got an answer. SQL's are for an object that is missing, but not for a denial.
_ANSWERED = re.compile(rf"MISMATCH|{FAIL_WHEN}|HTTP_\d+|EXIT_\d+|42703|42P01|42S02|42S22|3[DF]000")
# These statuses tell of the request or of a gateway, and nothing of the tenant.
_SAY_NOTHING = {f"HTTP_{status}" for status in (401, 403, 407, 408, 429, 502, 504)}


@dataclass(frozen=True)
class RanStep:
    """A step of a stage that the Task has completed."""

    stage: str
    # The indexes of the stage and of the step.
    position: tuple[int, int]
    spec: StepSpec
    effect: Effect
    is_check: bool
    leaves_receipt: bool


def steps_that_ran(definition: PlanDefinition, task: Task, types: StepTypes) -> list[RanStep]:
    completed = task.checkpoint.completed_stages if task.checkpoint else ()
    return [
        RanStep(
            stage=stage.name,
            position=(at, index),
            spec=spec,
            effect=(effect := types.effect(spec)),
            is_check=types.of(spec).is_check(snake_keys(spec)),
            leaves_receipt=types.of(spec).leaves_receipt and effect.changes_tenant,
        )
        for at, stage in enumerate(definition.stages)
        if stage.name in completed
        for index, spec in enumerate(stage.steps)
    ]


class StepReader:
    """Calls one Task's steps. A method that returns None has found nothing wrong."""

    def __init__(
        self,
        guard: ReadOnlyTask,
        definition: PlanDefinition,
        steps: list[RanStep],
        types: StepTypes,
        secrets: Secrets,
        use: SecretUse,
    ) -> None:
        self._guard, self._definition, self._types = guard, definition, types
        self.redactor = redactor = Redactor(guard, definition, secrets, use)
        # An expired output is marked unavailable, so that a `default` filter cannot replace it.
        ids = {as_text(step.spec["id"]) for step in steps if "id" in step.spec}
        expired = {id: unavailable(f"the output {id} has expired") for id in ids}
        self._variables = {**redactor.variables, "steps": expired | redactor.variables["steps"]}
        # A target may echo a value that the redactor cannot know.
        self._why_withheld = None
        if not guard.workspace.outputs and any(step.spec.get("sensitive") for step in steps):
            self._why_withheld = "a sensitive output has expired"
        elif secrets.lacking(use.named):
            self._why_withheld = "the worker lacks a secret of the plan"

    def repeat_check(self, step: RanStep) -> Finding | None:
        return self._attempt(step, lambda built, context: built.recheck(context))

    def read_receipt(self, step: RanStep) -> Finding | None:
        def read(built: BaseStep, context: RunContext) -> None:
            if not built.is_applied(context, step.position):
                message = "the database has no receipt of this step; was it restored from a backup?"
                raise Fault(message, code="MISMATCH")

        return self._attempt(step, read)

    def name_key(self, step: RanStep, key: str) -> str:
        """Names the key, unless it may have come from a secret or an output."""
        shown = self._types.of(step.spec).shown_as(step.spec)
        written = [snake_keys(spec).get(name) for spec in shown for name in ("key", "connection")]
        if any(references(template).need_a_worker for _, template in templates_in(written, ())):
            return f"the key of step {step.position[1] + 1}"
        return self._shown(key)

    def finding(self, result: VerifyResult, step: RanStep, message: str, code: str = "") -> Finding:
        if why := "the step is sensitive" if step.spec.get("sensitive") else self._why_withheld:
            failed = f"step {step.position[1] + 1} failed{code and f' with {code}'}"
            message = f"{failed}; the rest is withheld, because {why}"
        return Finding(result, f"stage {step.stage}: {self._shown(message)}")

    def _attempt(self, step: RanStep, call: Callable[[BaseStep, RunContext], object]) -> Finding | None:
        try:
            built = self._types.validate(self._types.render(step.spec, self._variables))
            error = self._try_briefly(step, built, call)
        except MissingSecret as missing:
            return Finding(VerifyResult.UNKNOWN, f"stage {step.stage}: {self._shown(str(missing))}")
        except RenderError as unrendered:
            return self.finding(VerifyResult.UNKNOWN, step, str(unrendered), "TEMPLATE")
        except (ValidationError, InvalidStep) as invalid:
            flaws = invalid.flaws if isinstance(invalid, InvalidStep) else explain(invalid)
            return self.finding(
                VerifyResult.UNKNOWN, step, "; ".join(why for _, why in flaws), "INVALID_STEP"
            )
        except Exception as raised:  # A step may raise anything.
            crash = Crash.of(raised)
            log.warning("A check of %s crashed:\n%s", self._guard.task.id, crash.frames)
            return self.finding(VerifyResult.UNKNOWN, step, f"{crash.name}: {crash.message}", "STEP_CRASHED")
        if error is None:
            return None
        result = VerifyResult.DIFFERS if _shows_difference(built, error) else VerifyResult.UNKNOWN
        return self.finding(result, step, str(error), error.code if isinstance(error, Fault) else "")

    def _try_briefly(
        self, step: RanStep, built: BaseStep, call: Callable[[BaseStep, RunContext], object]
    ) -> StepError | None:
        """Returns the last try's error, or None if a try has passed."""
        began, failures = time.monotonic(), 0
        self._guard.workspace.state.clear()
        while True:
            context = self._guard.context_of(self._definition, step.position, self.redactor, failures + 1)
            try:
                if not isinstance(wait := call(built, context), Wait):
                    return None
                last, patience = _still_waiting(wait.reason), _WAIT_SECONDS
            except Busy as busy:
                last, patience = _still_waiting(str(busy)), _WAIT_SECONDS
            except StepError as error:
                last, patience, failures = error, _PATIENCE_SECONDS, failures + 1
            # A check whose lease has ended was cut short, and has found nothing.
            self._guard.check()
            is_final = last.code == FAIL_WHEN or failures == _TRIES or last.retry_after > _PAUSE_SECONDS
            if is_final or time.monotonic() - began > patience:
                return last
            time.sleep(_PAUSE_SECONDS)

    def _shown(self, text: str) -> str:
        # Redact first: a secret that is cut in two would no longer be found.
        redacted = self.redactor.redact(plain(self.redactor.redact(text)))
        return " ".join(abridged(redacted, _DETAIL_LENGTH).split())


def _still_waiting(reason: str) -> StepError:
    return StepError(f"the step was still waiting for {reason}", transient=True)


def _shows_difference(step: BaseStep, error: StepError) -> bool:
    """Tells a check that has failed from one that could not be made."""
    if isinstance(step, Custom) or error.code.startswith("EXIT_"):
        return not error.transient and error.code != OUTCOME_UNKNOWN
    return bool(_ANSWERED.fullmatch(error.code)) and error.code not in _SAY_NOTHING
