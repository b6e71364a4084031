"""The Celery tasks that run a stage and submit a plan."""

from contextlib import suppress
from typing import Any

from celery import Task
from celery.exceptions import Ignore, Retry, Terminated

from executor.broker.dispatch import StageFailed, broker_errors
from executor.domain.errors import ExecutorError, Unreachable
from executor.domain.source import Source
from executor.domain.trace import Trace
from executor.domain.values import as_text
from executor.engine.runner.result import StageOutcome
from executor.ledger.admission import StageMessage
from executor.ledger.celery_names import RUN_STAGE, SUBMIT_PLAN
from executor.planfile.check import check
from executor.planfile.checks.selection import Criteria
from executor.planfile.selectors import NothingBehind
from workers.processes import step_processes
from workers.requests import ControlTask, actor_of, control_task
from workers.system import app, system

_runner = system.stage_runner(step_processes)


class _Retrying(Retry):  # type: ignore[misc]
    """Sets Celery's state to RETRY, and sends nothing. The ledger sends the retry, under a new id."""

    def __repr__(self) -> str:
        # Flower shows this.
        return repr(self.exc)


@app.task(
    name=RUN_STAGE, bind=True, shared=False, trail=False, throws=(StageFailed, Terminated, ExecutorError)
)
def run_stage(self: Task, task_id: str, stage: int, epoch: int) -> str:
    """Runs one stage of one Task. Its Celery state and result say how the stage ended."""
    request = self.request
    # The commit sends the next link if the Task goes on, so Celery must not.
    chain, request.chain = request.chain, None
    link = system.chains.next_of(chain, request.root_id, request.id) if chain else None
    result = _runner.run(StageMessage(task_id, stage, epoch), link)
    if result.outcome is StageOutcome.ABANDONED and (stored := _stored_result(request.id)):
        # The commit took effect and only its answer was lost. The Task has moved on since.
        request.ignore_result = True
        return stored
    if result.terminated:
        # For this exception, the worker's main process reports and stores REVOKED.
        request.ignore_result = True
        raise Terminated(str(result))
    request.ignore_result = result.committed
    if result.outcome in (StageOutcome.FAILED, StageOutcome.ABANDONED):
        raise StageFailed(result.detail)
    if result.outcome is StageOutcome.RETRYING:
        raise _Retrying(exc=StageFailed(result.detail))
    has_run_already = result.outcome is StageOutcome.DUPLICATE and _has_run(request.id)
    if result.outcome is StageOutcome.TWIN or has_run_already:
        # Another copy of this message ran the stage under the same id. Its result must not be overwritten.
        raise Ignore
    return str(result)


def _stored_result(celery_id: str) -> str | None:
    """Returns the result that the stage's commit stored, if that commit took effect."""
    with suppress(Unreachable), broker_errors():
        stored = app.backend.get_task_meta(celery_id)
        # DUPLICATE is the result of a late copy of the message, which commits nothing.
        if stored["status"] == "SUCCESS" and stored["result"] != StageOutcome.DUPLICATE:
            return str(stored["result"])
    return None


def _has_run(celery_id: str) -> bool:
    return bool(app.backend.get_state(celery_id) != "PENDING")


@control_task(SUBMIT_PLAN)
def submit_plan(
    self: ControlTask,
    spec: Any,
    key: object = None,
    submitter: object = None,
    traceparent: object = None,
    tracestate: object = None,
    only: object = None,
    exclude: object = None,
    where: object = None,
    behind: object = False,
) -> str | None:
    """Checks and enqueues a plan, and returns its id. Returns None if `behind` leaves no tenant."""
    if not traceparent:
        traceparent, tracestate = self.request.get("traceparent"), self.request.get("tracestate")
    actor = actor_of(self, Trace.read(traceparent, tracestate))
    name = None if submitter is None else as_text(submitter)
    with actor.audit("submit") as act:
        # An earlier try may have made the plan. A second check could fail, or fetch other tenants.
        if plan_id := system.inbox.plan_of(actor.lease):
            act.target = plan_id
            return plan_id
        narrowing = actor.narrowing(Criteria.from_arguments(only, exclude, where, behind))
        checked = check(Source(spec), {}, system.settings, system.capabilities, narrowing=narrowing)
        # The message's id stands in for a missing key, so a message that arrives twice makes one plan.
        idempotency_key = f"celery:{self.request.id}" if key is None else as_text(key)
        act.details |= {**checked.summary, "key": key}
        actor.warn(checked.selection_warnings, act)
        try:
            act.target = plan_id = actor.enqueue(checked, idempotency_key, name)
        except NothingBehind as nothing:
            act.message = str(nothing)
            return None
        return plan_id
