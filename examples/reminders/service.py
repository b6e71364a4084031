"""This service keeps a schedule for each reminder. Each firing calls the service's own Celery task."""

import os
from dataclasses import dataclass

from celery import Celery, Task

from executor import Client, ScheduleView

_MODULE = "reminders"

# Executor's Redis must be the broker and the result store.
app = Celery(_MODULE, broker=os.environ.get("REMINDERS_REDIS"), backend=os.environ.get("REMINDERS_REDIS"))


@dataclass(frozen=True)
class Reminder:
    id: str
    user: str
    text: str
    cron: str
    timezone: str


def enable(client: Client, reminder: Reminder) -> ScheduleView:
    """Creates the reminder's schedule, or updates and resumes the existing one."""
    return client.schedules.add(
        {
            "name": "remind",
            "account": reminder.user,
            "source_module": _MODULE,
            "source_entity_id": reminder.id,
            "cron": reminder.cron,
            "timezone": reminder.timezone,
            "enabled": True,
            "task": {"name": "reminders.deliver", "args": [reminder.user, reminder.text], "queue": _MODULE},
        }
    )


def disable(client: Client, reminder: Reminder) -> None:
    client.schedules.of_source(_MODULE, reminder.id).pause(reason="the reminder was disabled")


def remove(client: Client, reminder: Reminder) -> None:
    client.schedules.of_source(_MODULE, reminder.id).delete()


@app.task(name="reminders.deliver", bind=True)
def deliver(self: Task, user: str, text: str) -> str:
    # A real service would pass `self.request.idempotency_key` to its mail or push provider.
    return f"{user} was told {text!r}, for {self.request.scheduled_for}"
