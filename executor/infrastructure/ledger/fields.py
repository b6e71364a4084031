"""What is stored beside a Task's or a plan's state, for the scripts to decide by."""

import hashlib
import json

from executor.application.records import Gate
from executor.domain.plan import Plan
from executor.domain.plan.tally import counters_of, failed_counter
from executor.domain.spec import OnConflict
from executor.domain.states import TaskStatus
from executor.domain.task import Task
from executor.infrastructure.ledger.codec import EVENTS, PLAN, TASK

# Stands for a failure's code among a plan's causes.
CANCELLED = "CANCELLED"


def task_fields(task: Task) -> dict[str, object]:
    """The `change` that `write_task` takes."""
    optional = {
        "events": task.unsaved and EVENTS.encode(task.unsaved),
        "deadline": task.progress and task.progress.deadline,
        "stop": int(task.request is not None and task.request.terminate),
        "dead": int(task.dead),
        "undone": task.status is TaskStatus.ROLLED_BACK or (task.status.ended and not task.tried),
        **_cause(task),
    }
    return {
        "version": task.version,
        "state": TASK.encode(task),
        "counters": " ".join(counters_of(task)),
        "stage": task.stage,
        "phase": task.phase,
        "begun": str(int(task.begun)),
        "used": str(int(not task.fresh)),
        **{name: value for name, value in optional.items() if value},
    }


def plan_fields(plan: Plan) -> list[str]:
    """Names and values in turn, as HSET takes them."""
    paused = plan.paused and not plan.directive
    fields = {
        "state": PLAN.encode(plan),
        "version": plan.version,
        "gate": Gate.OPEN if plan.goes_forward else Gate.PAUSED if paused else Gate.CLOSED,
        "open_until": plan.open_until,
        "budgets": json.dumps({failed_counter(wave): budget for wave, budget in plan.budgets.items()}),
        "max_concurrency": plan.max_concurrency,
        "rank": plan.priority.rank,
        "skip": int(plan.on_conflict is OnConflict.SKIP),
        # A digest, because text from users only ever ends a key.
        "scope": hashlib.sha256(plan.scope.encode()).hexdigest()[:16],
    }
    return [str(part) for field in fields.items() for part in field]


def _cause(task: Task) -> dict[str, str]:
    """How the status view groups a Task that fell short, and the example that it shows."""
    if failure := task.latest_failure:
        code, stage, message = failure.code, failure.stage, failure.message
    elif task.status is TaskStatus.CANCELLED:
        code, stage, message = CANCELLED, "", task.reason or "no reason was given"
    else:
        return {}
    return {"cause": json.dumps([code, stage]), "example": json.dumps([task.tenant_id, message])}
