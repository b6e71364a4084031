"""Turns amendments into the input of the script `plan/amend`."""

from collections.abc import Sequence

from executor.domain.plan.tally import counters_of
from executor.domain.states import TaskStatus
from executor.domain.task import Task
from executor.ledger.codec import EVENTS, TASK
from executor.ledger.fields import cause_of, example_of, task_fields
from executor.ledger.queue_state import QueueState
from executor.ledger.task_record import Amendment
from executor.telemetry.metrics import measures_of


def amendment_input(amendment: Amendment) -> dict[str, object]:
    task, before = amendment.task, amendment.before
    return {
        "id": task.id,
        "version": task.saved_version,
        "leased": before.queue_state is QueueState.LEASED,
        "lost": before.lost,
        "fields": task_fields(task),
        "queue_state": amendment.queue_state or False,
        "starts_over": task.status is TaskStatus.PENDING and not (task.tried or task.checkpoint),
    }


def unstarted_input(tasks: Sequence[Task]) -> dict[str, object] | None:
    """Describes Tasks that one request has cancelled before they started. They differ only by their waves."""
    if not tasks:
        return None
    events = [event for task in tasks for event in task.unsaved]
    counters = {
        wave: " ".join(counters_of(task)) for wave, task in {task.wave: task for task in tasks}.items()
    }
    return {
        "events": EVENTS.encode(events),
        "measures": measures_of(events),
        "cause": cause_of(tasks[0])["cause"],
        "tasks": [(task.id, TASK.encode(task), counters[task.wave], example_of(task)) for task in tasks],
    }
