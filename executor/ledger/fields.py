"""Derives the hash fields that are stored beside a Task's or a plan's state. The scripts decide by them."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from executor.domain.failure import SUPERSEDED
from executor.domain.hook import Hook
from executor.domain.plan import Plan
from executor.domain.plan.hook_state import Hooks
from executor.domain.plan.tally import counters_of, failed_counter
from executor.domain.plan.waves import field_of
from executor.domain.rate import seconds_between
from executor.domain.spec import OnConflict
from executor.domain.states import TaskStatus
from executor.domain.task import Task
from executor.domain.task.standing import Standing, may_have_undone, standing_of
from executor.domain.values import as_text, folded
from executor.ledger.blockers import BlockerKind
from executor.ledger.claims import Gate
from executor.ledger.codec import EVENTS, PLAN, TASK
from executor.telemetry.metrics import measures_of

T = TypeVar("T")

# Stands for a failure's code among a plan's causes.
CANCELLED = "CANCELLED"


def task_fields(task: Task) -> dict[str, object]:
    """Returns the `fields` that lua/lib/write_task.lua takes."""
    optional = {
        "events": task.unsaved and EVENTS.encode(task.unsaved),
        "deadline": task.progress and task.progress.deadline,
        "stop": int(task.request is not None and task.request.terminate),
        "force": int(task.progress is not None and task.forced),
        "dead": int(task.dead),
        "undone": task.status is TaskStatus.ROLLED_BACK or (task.status.ended and not task.tried),
        "measures": not task.hook and measures_of(task.unsaved),
        **cause_of(task),
        "standing": standing_fields(task),
    }
    return {
        "version": task.version,
        "state": TASK.encode(task),
        "counters": " ".join(counters_of(task)),
        "stage": task.stage,
        "phase": task.phase.value,
        "begun": str(int(task.begun)),
        "used": str(int(not task.fresh)),
        **{name: value for name, value in optional.items() if value},
    }


def standing_fields(task: Task) -> dict[str, object]:
    """Returns what lua/lib/note_standing.lua takes."""
    standing, undo = standing_of(task), task.undo
    at = task.checkpoint.saved_at if standing is Standing.REACHED and task.checkpoint else task.updated_at
    given: dict[str, object] = {"standing": standing, "at": (standing or undo) and at}
    if undo and task.tried and not task.hook:
        given |= {"undid": may_have_undone(task), "forced": undo.request.force}
        given["own_steps"] = undo.has_own_steps
        given["withdrawn"] = not undo.automatic
    elif standing is Standing.CHANGING and task.checkpoint:
        given["resumes"] = bool(task.checkpoint.completed_stages)
    return {name: value for name, value in given.items() if value}


def concurrency_key_of(task: Task, plan: Plan) -> str:
    """Returns the Task's groups under `max_concurrency_per`, each as CAP:DIGEST."""
    if task.hook:
        return ""
    text_of = folded if plan.groups_ignore_case else as_text
    return " ".join(
        f"{cap}:{_digest(json.dumps([name, text_of(field_of(task.tenant, name))]))}"
        for name, cap in plan.max_concurrency_per.items()
    )


def plan_fields(plan: Plan) -> dict[str, str]:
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
        "queues": json.dumps(plan.queues),
        "pace": seconds_between(plan.rate) * 1000 if plan.rate else 0,
        "grouped": int(bool(plan.max_concurrency_per)),
        "ended_as": plan.status if plan.status.ended else "",
        "submitter": plan.submitter.lower(),
        "key": plan.key or "",
        "digest": plan.digest,
        "trace_id": plan.trace_id,
        "traceparent": plan.traceparent or "",
        **({"tracestate": plan.tracestate} if plan.tracestate else {}),
        **(_hook_fields(plan.hooks) if plan.hooks.declared else {}),
        **_closure_fields(plan),
    }
    return {name: str(value) for name, value in fields.items()}


def _hook_fields(hooks: Hooks) -> dict[str, object]:
    held_by = BlockerKind.HOOK if hooks.in_the_way else BlockerKind.GATE if hooks.gates_are_closed else ""
    return {
        "held_by": held_by,
        "hook_runs": len(hooks.runs),
        "hook_tasks": " ".join(hooks.task_ids.values()),
        "before_task": hooks.task_ids.get(Hook.BEFORE, ""),
    }


def _closure_fields(plan: Plan) -> dict[str, object]:
    """None of these is ever unset again, so each is left out until it has a value."""
    fields = {
        "windows": len(plan.windows),
        "any_time": int(plan.override_window is not None),
        "overridden_freezes": " ".join(plan.overridden_freezes),
    }
    return {name: value for name, value in fields.items() if value}


def flat(fields: Mapping[str, object]) -> list[str]:
    """Returns names and values alternately, as HSET takes them."""
    return [str(part) for field in fields.items() for part in field]


def paired(flat: Sequence[T]) -> dict[Any, T]:
    return dict(zip(flat[::2], flat[1::2], strict=True))


def _digest(text: str) -> str:
    """A group's name is hashed, because text from users must not stand in the middle of a key."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def cause_of(task: Task) -> dict[str, str]:
    """Returns the cause under which `status` groups a failed or cancelled Task, and an example to show."""
    if task.hook:
        return {}
    if failure := task.latest_failure:
        code, stage = failure.code, failure.stage
    elif task.status is TaskStatus.CANCELLED:
        code, stage = SUPERSEDED if task.superseded_by else CANCELLED, ""
    else:
        return {}
    return {"cause": json.dumps([code, stage]), "example": example_of(task)}


def example_of(task: Task) -> str:
    failure = task.latest_failure
    return json.dumps([task.tenant_id, failure.message if failure else task.reason or "no reason was given"])
