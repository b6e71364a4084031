"""What callers see of subscriptions, replays and archives."""

from datetime import datetime
from typing import Any

from executor.domain.view import View


class EventView(View):
    id: str
    type: str
    # Of a schedule's event, its execution's plan, if it has one.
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
    # Empty for all.
    types: list[str]
    # The changes on the feed that it has not read, and the events that it has read and not handled.
    behind: int
    waiting: int
    delivered: int
    retried: int
    dead_letters: int
    # The changes that left the feed before it had read them.
    missed: int
    # Why it delivers nothing until it is enabled.
    disabled: str | None = None


class DeadEventView(View):
    """Its id is its event's."""

    id: str
    subscription: str
    plan_id: str | None
    tenant: str | None
    code: str
    message: str
    attempts: int
    failed_at: datetime
    event: EventView
