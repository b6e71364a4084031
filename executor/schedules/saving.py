"""What is written when a schedule is saved, in the form that the script `schedules/save` takes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from executor.domain.events import Millis
from executor.domain.schedule.attempts import next_look
from executor.domain.schedule.execution import Execution
from executor.domain.schedule.state import Schedule
from executor.domain.spec import Priority
from executor.ledger.codec import EVENTS, Codec, Stored
from executor.schedules.counts import ALL, counts_of, owners_of
from executor.telemetry.metrics import measures_of

SCHEDULE = Codec(Stored[Schedule])
EXECUTION = Codec(Stored[Execution])

# Builds the Celery message that begins an attempt of an execution.
MessageOf = Callable[[Schedule, Execution], Mapping[str, object]]


@dataclass(frozen=True)
class Saving:
    schedule: Schedule
    # When a beat must next try to fire the schedule.
    fire_at: Millis | None
    # When a beat or a worker must next poll its executions.
    poll_at: Millis | None
    # Its plan with the tenants, if that is new.
    plan: dict[str, Any] | None = None


def saving(schedule: Schedule, now: Millis, plan: dict[str, Any] | None = None) -> Saving:
    return Saving(schedule, schedule.next_run, next_look(schedule, now), plan)


def encode(
    saving: Saving, message_of: MessageOf, store_draft: Callable[[dict[str, Any]], str]
) -> dict[str, Any]:
    """`store_draft` stores a new plan under a temporary key, and returns that key."""
    schedule = saving.schedule
    entry: dict[str, Any] = {"id": schedule.id, "version": schedule.saved_version}
    if schedule.unsaved:
        entry |= {
            "events": EVENTS.encode(schedule.unsaved),
            "identity": schedule.spec.identity,
            "owners": to_json(owners_of(schedule)),
        }
    if schedule.deleted:
        return entry | {"deleted": True}
    if saving.fire_at is not None:
        # The fraction orders the schedules that are due in the same millisecond by their priority.
        entry["fire_at"] = saving.fire_at + (schedule.spec.priority or Priority.NORMAL).rank / 10
    if saving.poll_at is not None:
        entry["poll_at"] = saving.poll_at
    if saving.plan is not None:
        entry["draft"] = store_draft(saving.plan)
    if schedule.unsaved:
        entry |= _new_state(schedule, message_of)
    return entry


def _new_state(schedule: Schedule, message_of: MessageOf) -> dict[str, object]:
    return {
        "new_version": schedule.version,
        "state": SCHEDULE.encode(schedule),
        "indexes": to_json([ALL, *map(":".join, schedule.labels)]),
        "counts": to_json(counts_of(schedule)),
        "executions": [
            {"number": execution.number, "state": EXECUTION.encode(execution)}
            for execution in schedule.unsaved_executions
        ],
        "open": [execution.number for execution in schedule.open],
        "messages": [message_of(schedule, execution) for execution in schedule.unsent],
        "has_plan": schedule.plan is not None,
        "measures": measures_of(schedule.unsaved),
    }
