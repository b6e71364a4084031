"""The Celery app: `celery -A workers worker`."""

from executor.local.startup import lasting_imports

with lasting_imports():
    from workers import defaults as _defaults  # noqa: F401
    from workers import logs as _logs  # noqa: F401
    from workers import revoke as _revoke  # noqa: F401
    from workers import schedules as _schedules  # noqa: F401
    from workers import tasks as _tasks  # noqa: F401
    from workers.boot import Services, Webhooks
    from workers.events import BatchedEvents
    from workers.intake import ControlQueue
    from workers.processes import Forks
    from workers.queues import Queues
    from workers.shutdown import Deadline
    from workers.system import app

app.conf.task_queues = [
    ControlQueue(**queue.as_dict()) if queue.name == app.inbox.queue else queue
    for queue in app.conf.task_queues
]
app.steps["worker"].update([Forks, Services, Webhooks, Deadline])
app.steps["consumer"].update([BatchedEvents, Queues])
# Flower reads results through the current app.
app.set_current()

__all__ = ["app"]
