"""Gives a worker's turn its span, and names it in whatever is logged meanwhile."""

import logging
from collections.abc import Callable

from executor.domain.spec import Change
from executor.domain.task import Phase
from executor.domain.trace import Trace
from executor.engine.runner.leased_task import Hold
from executor.engine.runner.result import Outcome, StageResult
from executor.ledger.claims import Claim
from executor.telemetry.log_context import working_on
from executor.telemetry.tracing import Tracer

log = logging.getLogger(__name__)


def observed(
    tracer: Tracer, claim: Claim, change: Change, hold: Hold, turn: Callable[[Claim, Hold], StageResult]
) -> StageResult:
    task = claim.task
    stage = change.stages[task.stage].name if task.phase is Phase.STAGES else task.phase.value
    about = {
        "plan": change.name,
        "plan_id": task.plan_id,
        "task_id": task.id,
        "tenant": task.tenant_id,
        "stage": stage,
    }
    # If the submitter kept no trace, the stages still share one. A plan's id has the form of a span's.
    stand_in = Trace(f"00-{claim.trace_id}-{task.plan_id}-01")
    with (
        working_on({**about, "trace_id": claim.trace_id}),
        tracer.span(stage, claim.trace, about, stand_in) as span,
    ):
        hold.trace = span.trace
        result = turn(claim, hold)
        span.end(str(result), result.outcome in (Outcome.FAILED, Outcome.RETRYING))
        log.log(logging.WARNING if result.outcome is Outcome.FAILED else logging.INFO, "Stage %s", result)
        return result
