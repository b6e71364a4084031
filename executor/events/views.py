"""What callers see of events and subscriptions."""

from datetime import datetime
from typing import Any

from executor.domain.view import View


class EventView(View):
    id: str
    type: str
    # For an event of a schedule, this is the plan of its execution, if that has one.
    plan_id: str | None
    task_id: str | None
    tenant: str | None
    schedule_id: str | None = None
    sequence: int | None
    caused_by: str | None
    trace_id: str
    occurred_at: datetime
    recorded_at: datetime
    data: dict[str, Any]


class SubscriptionView(View):
    name: str
    # An empty list means all types.
    types: list[str]
    # How many changes on the feed the subscription has not read yet.
    behind: int
    # How many events it has read and not yet handled.
    waiting: int
    delivered: int
    retried: int
    dead_letters: int
    # How many changes left the feed before the subscription had read them.
    missed: int
    # Why the subscription is disabled, if it is.
    disabled: str | None = None


class DeadEventView(View):
    """An event that failed at every attempt. `id` is the id of that event."""

    id: str
    subscription: str
    plan_id: str | None
    tenant: str | None
    code: str
    message: str
    attempts: int
    failed_at: datetime
    event: EventView
