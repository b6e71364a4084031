"""Runs a claimed stage in a tracing span, and names the stage in whatever is logged meanwhile."""

import logging
from collections.abc import Callable

from executor.domain.spec import PlanDefinition
from executor.domain.task import Phase
from executor.domain.trace import Trace
from executor.engine.runner.result import StageOutcome, StageResult
from executor.ledger.claims import Claim
from executor.steps.context.leased_task import LeasedTask
from executor.telemetry.log_context import working_on
from executor.telemetry.tracing import Tracer

log = logging.getLogger(__name__)


def run_traced(
    tracer: Tracer,
    claim: Claim,
    definition: PlanDefinition,
    leased: LeasedTask,
    decide: Callable[[Claim, LeasedTask], StageResult],
) -> StageResult:
    task = claim.task
    stage = definition.stages[task.stage].name if task.phase is Phase.STAGES else task.phase.value
    about = {
        "plan": definition.name,
        "plan_id": task.plan_id,
        "task_id": task.id,
        "tenant": task.tenant_id,
        "stage": stage,
    }
    # If the plan was submitted without a trace, its stages still share one. The plan's id serves as the
    # parent span's id, because it has the same form.
    stand_in = Trace(f"00-{claim.trace_id}-{task.plan_id}-01")
    with (
        working_on({**about, "trace_id": claim.trace_id}),
        tracer.span(stage, claim.trace, about, stand_in) as span,
    ):
        leased.trace = span.trace
        result = decide(claim, leased)
        span.end(str(result), result.outcome in (StageOutcome.FAILED, StageOutcome.RETRYING))
        log.log(
            logging.WARNING if result.outcome is StageOutcome.FAILED else logging.INFO, "Stage %s", result
        )
        return result
