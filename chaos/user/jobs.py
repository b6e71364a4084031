"""This Celery service shares Executor's Redis. It runs no message twice, so any repeat is Executor's."""

import os

from celery import Celery, Task
from kombu.transport.redis import Channel

from chaos.user.call import call

# On losing its broker, kombu would otherwise put back a message whose task has just started.
Channel.do_restore = False

app = Celery("jobs", broker=os.environ["EXECUTOR_REDIS_URL"], backend=os.environ["EXECUTOR_REDIS_URL"])
app.conf.update(
    task_default_queue="jobs",
    broker_transport_options={"ack_emulation": False},
    broker_channel_error_retry=True,
    broker_connection_max_retries=None,
    worker_prefetch_multiplier=1,
)


def reindex(self: Task, url: str, headers: dict[str, str]) -> None:
    if (status := call(url, headers, self.request.idempotency_key)) != 200:
        raise RuntimeError(f"the target answered {status}")


app.task(reindex, name="jobs.reindex", bind=True)
