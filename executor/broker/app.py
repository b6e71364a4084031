"""The Celery configuration that senders and workers share."""

from celery import Celery
from celery.app.amqp import AMQP
from kombu import Queue, pools

from executor.broker.backend import Backend
from executor.broker.inbox import Inbox
from executor.broker.transport import BrokerConnection, transport_options
from executor.ledger.celery_names import all_queues, stages_queue
from executor.ledger.celery_results import stage_result_seconds
from executor.net.redis_options import tls_among
from executor.net.redis_url import for_celery, options_of
from executor.settings import Settings


class _Amqp(AMQP):  # type: ignore[misc]
    Connection = BrokerConnection


class _App(Celery):  # type: ignore[misc]
    """Ignores the CELERY_* variables of the host's own Celery, which would outrank this app's settings."""

    amqp_cls = _Amqp
    control_cls = "executor.broker.control:Control"
    redis_url: str
    ledger_namespace: str
    # Only a worker sets this. The result backend stores the results of requests through it.
    inbox: Inbox

    @property
    def pool(self) -> object:
        # Celery's own version of this property would also resize every other pool in the process.
        if self._pool is None:
            self._ensure_after_fork()
            self._pool: object = pools.connections[self.connection_for_write()]
        return self._pool

    def connection_for_read(self, url: str | None = None, **options: object) -> object:
        return super().connection_for_read(self.redis_url, **options)

    def connection_for_write(self, url: str | None = None, **options: object) -> object:
        return super().connection_for_write(self.redis_url, **options)


def create_app(redis_url: str, settings: Settings) -> Celery:
    """Returns a new Celery app, without making it the process's current one."""
    url = for_celery(redis_url)
    # An app that has a `config_source` does not read the module that CELERY_CONFIG_MODULE names.
    app = _App("executor", config_source={"broker_url": url}, loader="app", set_as_current=False, fixups=[])
    app.redis_url, app.ledger_namespace = url, settings.namespace
    app.backend_cls = f"{Backend.__module__}:{Backend.__name__}+{url.removeprefix('redis+')}"
    app.conf.update(
        broker_transport_options={
            # The ledger's leases recover lost work far sooner than the broker would.
            "ack_emulation": False,
            "max_retries": 1,
            **transport_options(redis_url),
        },
        # Flower's own Redis client reads this.
        broker_use_ssl=tls_among(options_of(redis_url)) or False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        # Without this, the worker exits when its Redis primary is demoted to a replica.
        broker_channel_error_retry=True,
        task_publish_retry_policy={"max_retries": 1},
        task_queues=[Queue(name, routing_key=name) for name in all_queues(settings.namespace)],
        task_default_queue=stages_queue(settings.namespace),
        # These two keep a busy worker from reserving messages that an idle one could run.
        # So no stage waits behind a slow one. The price is that very short stages leave cores idle.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_send_task_events=True,
        task_send_sent_event=True,
        beat_scheduler="beat:Scheduler",
        result_expires=stage_result_seconds(settings),
        result_backend_thread_safe=True,
        result_backend_transport_options={"retry_policy": {"max_retries": 2}},
    )
    return app
