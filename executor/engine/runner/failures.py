"""Turns a step's error into the Failure that its Task stores, without secrets and of limited length."""

from executor.domain.failure import Answer, Failure, FailureType
from executor.domain.outcomes import Fault, StepError
from executor.domain.text import abridged, plain
from executor.domain.values import format_duration, snake_case
from executor.steps.context.redactor import Redactor
from executor.templates.secrets import REDACTED

# A Task stores a failure several times: in its state, with each of its latest tries, and in its events.
_MESSAGE_LENGTH = 1000
_CODE_LENGTH = 64
_BODY_LENGTH = 2000


def failure_of(error: StepError, unit_name: str, redactor: Redactor) -> Failure:
    fault, shown = as_fault(error), redactor.shown
    answer = fault.response and Answer(fault.response.status, shown(fault.response.body, _BODY_LENGTH))
    # Redact first: a secret that is cut in two would no longer be found.
    message = abridged(redactor.redact(plain(str(error))).strip(), _MESSAGE_LENGTH)
    return Failure(fault.type, fault.code, message, unit_name, fault.attempts, answer)


def as_fault(error: StepError) -> Fault:
    """Spells a custom step's error code like the built-in ones, because dead letters are chosen by code."""
    if isinstance(error, Fault):
        return error
    code = snake_case(str(error.code)).upper()[:_CODE_LENGTH] or "STEP_ERROR"
    return Fault(str(error), code=code, transient=error.transient, retry_after=error.retry_after)


def time_out_fault(timeout: float, what: str, last: StepError | None) -> Fault:
    """Returns a STAGE_TIMEOUT. It keeps the target's answer from `last`, the error of the last try."""
    message = f"the stage's time-out of {format_duration(timeout)} {what}"
    fault = Fault(message, code="STAGE_TIMEOUT", type=FailureType.TIMEOUT)
    if isinstance(last, Fault):
        fault.response, fault.rejection, fault.untried = last.response, last.rejection, last.untried
    return fault


def without_details(error: StepError, step: str) -> Fault:
    """Removes the message and the target's answer from the error of a sensitive step."""
    fault = as_fault(error)
    fault.args = (f"{step} failed; the rest is withheld, because the step is sensitive",)
    fault.response = fault.response and Answer(fault.response.status, REDACTED)
    return fault
