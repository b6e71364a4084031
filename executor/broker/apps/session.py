"""One connection to a user's broker, through stock Celery.

Each use opens its own. A pooled connection may have gone stale, and a publish on that has an unknown outcome.
It also means that threads and forked processes share nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import kombu
import kombu.transport.pyamqp
import kombu.transport.redis
import redis
from celery import Celery
from celery.app.control import Control
from kombu.exceptions import ChannelError, EncodeError, SerializerNotInstalled

from executor.broker.apps.errors import CALL_SECONDS, AppError, Unconfirmed, as_app_errors, cause_of
from executor.broker.apps.queues import AmqpQueues, RedisQueues, Whereabouts
from executor.broker.calls import AppCall, Recall, Sent
from executor.domain.events import Millis
from executor.domain.view import moment
from executor.settings.celery_apps import CeleryAppSettings

# Every message has its own id under this stamp, so that it can be revoked by that.
_STAMP = "executor_id"
_REPLY_SECONDS = 1
# With these codes, RabbitMQ says that it has put the message in no queue.
_NO_ROUTE, _REFUSALS = 312, (403, 404, 406)
# A publish that is repeated might arrive twice, so these outrank the app's own transport options.
_ONE_TRY = {"retry_on_timeout": False, "confirm_publish": True}
_TIME_OUTS = dict.fromkeys(
    ("socket_timeout", "socket_connect_timeout", "read_timeout", "write_timeout"), CALL_SECONDS
)


class Connection(kombu.Connection):  # type: ignore[misc]
    """Repeats nothing. Celery's remote control would otherwise retry without end."""

    def ensure(self, obj: object, fun: Any, *args: object, **options: object) -> Any:
        return fun


class _Unroutable(Exception):
    """No queue is bound to the exchange."""


class _RedisProducer(kombu.Producer):  # type: ignore[misc]
    """Refuses a message that no queue is bound to get. kombu would drop it without a word."""

    def publish(self, body: object, *, exchange: Any, routing_key: str, declare: Any, **options: Any) -> Any:
        if name := getattr(exchange, "name", exchange):
            for entity in declare or ():
                self.maybe_declare(entity)
            bindings = self.channel.get_table(name)
            if not self.channel.typeof(name).lookup(bindings, name, routing_key, None):
                raise _Unroutable
        return super().publish(body, exchange=exchange, routing_key=routing_key, **options)


@contextmanager
def open_session(celery: Celery, settings: CeleryAppSettings) -> Iterator["Session"]:
    """Connects, or raises AppError. Errors of the caller's own block pass through unchanged."""
    session = Session(celery, settings)
    try:
        session.connect()
        yield session
    finally:
        session.close()


class Session:
    """Each method raises AppError if the broker cannot be used."""

    def __init__(self, celery: Celery, settings: CeleryAppSettings) -> None:
        self._celery, self._settings, self._is_sound = celery, settings, True
        given = {key: value for key, value in celery.conf.broker_transport_options.items() if value}
        options = {key: given.get(key, seconds) for key, seconds in _TIME_OUTS.items()} | _ONE_TRY
        options["sentinel_kwargs"] = {"socket_timeout": CALL_SECONDS, **given.get("sentinel_kwargs", {})}
        with self._errors():
            self._connection = celery.connection_for_write(settings.broker, transport_options=options)

    def connect(self) -> None:
        with self._errors():
            # Each address of a failover list gets one try.
            others = self._settings.broker.count(";")
            self._connection.ensure_connection(max_retries=others, interval_start=0, interval_step=0)
            channel = self._connection.default_channel
            self._queues = AmqpQueues(self._connection) if self._settings.is_amqp else RedisQueues(channel)
            if self._settings.is_amqp:
                # py-amqp would ask for this during the publish, where a fault leaves the message in doubt.
                channel.confirm_select()
                channel._confirm_selected = True

    def close(self) -> None:
        # RabbitMQ is asked to confirm a close, which is of no use if it has just failed to answer.
        if self._is_sound or not self._settings.is_amqp:
            with suppress(AppError), self._errors():
                self._connection.release()
        if self._settings.is_amqp and not self._is_sound:
            with suppress(AppError), self._errors():
                self._connection.collect()

    def publish(self, call: AppCall, sent: Sent) -> None:
        """Raises AppError if the message is certainly not in the broker, and Unconfirmed if it may be."""
        try:
            self._send_task(call)
        except Exception as error:  # Each transport has errors of its own.
            self._is_sound = False
            raise self._judge(error, sent.queue) from None
        sent.confirmed = True

    def find(self, sent: Sent, now: Millis, *, thorough: bool = False) -> Whereabouts:
        with self._errors():
            return self._queues.find(sent, now, thorough=thorough)

    def remove(self, sent: Sent) -> Recall | None:
        """Takes the message out of its queue. Returns None if it is not there, or cannot be reached."""
        with self._errors():
            return self._queues.remove(sent)

    def ask(self, celery_id: str) -> dict[str, bool]:
        """Returns, for each worker that answers within a second, whether it has the task."""
        replies = self._broadcast("query_task", {"ids": [celery_id]}, reply=True, timeout=_REPLY_SECONDS)
        answers: dict[str, bool] = {}
        for name, tasks in (entry for reply in replies for entry in reply.items()):
            # Two workers may share a name, and the one that lacks the task must not speak for both.
            answers[name] = celery_id in tasks or answers.get(name, False)
        return answers

    def consumed_queues(self) -> list[str]:
        """Returns the queues of the workers that answer within a second."""
        replies = self._broadcast("active_queues", {}, reply=True, timeout=_REPLY_SECONDS)
        return sorted({queue["name"] for reply in replies for queues in reply.values() for queue in queues})

    def revoke(self, celery_id: str) -> None:
        """Has the running workers discard the message when they reach it.

        A revoke by id would mark the task REVOKED at once, wherever it is. After a revoke by stamp, only the
        worker that has discarded the message says so.
        """
        self._broadcast("revoke_by_stamped_headers", {"headers": {_STAMP: celery_id}})

    def _broadcast(self, command: str, arguments: dict[str, Any], **options: Any) -> Any:
        with self._errors():
            control = Control(self._celery)
            # Celery's pool would open another connection, to the address in CELERY_BROKER_URL if that is set.
            control.mailbox.producer_pool = None
            return control.broadcast(command, arguments, connection=self._connection, **options)

    def _send_task(self, call: AppCall) -> None:
        channel = self._connection.default_channel
        if self._settings.is_amqp:
            # A queue is never declared, because that fails, here or in the user's worker, unless both give
            # the same arguments. With `mandatory`, the broker returns a message that no queue has taken.
            producer = kombu.Producer(channel, auto_declare=False)
            options = {"declare": [], "mandatory": True, "timeout": CALL_SECONDS}
        else:
            producer, options = _RedisProducer(channel, auto_declare=False), {}
        optional = {
            "queue": call.queue,
            "time_limit": call.time_limit,
            "expires": call.expires_at and moment(call.expires_at),
        }
        self._celery.send_task(
            call.name,
            call.args,
            call.kwargs,
            task_id=call.id,
            producer=producer,
            retry=False,
            add_to_parent=False,
            ignore_result=False if call.wait else None,
            headers=call.headers,
            # Flower and the logs show these in place of the arguments, which may contain secrets.
            argsrepr=call.about,
            kwargsrepr="{}",
            stamped_headers=[_STAMP],
            **{_STAMP: call.id},
            **{key: value for key, value in optional.items() if value},
            **options,
        )

    def _judge(self, error: Exception, queue: str) -> Exception:
        """Tells a publish that was refused from one whose outcome is unknown."""
        broker, cause = f"the broker {self._settings.broker_address}", cause_of(error, self._settings)
        # kombu wraps some of the transport's errors.
        for found in (error, error.__cause__):
            code = found.reply_code if isinstance(found, ChannelError) else None
            if code == _NO_ROUTE or isinstance(found, _Unroutable):
                return AppError(
                    f"{broker} has no queue for messages to {queue}. Has a worker ever consumed from it?"
                )
            if code in _REFUSALS or isinstance(found, redis.ResponseError):
                return AppError(f"{broker} has refused the message: {cause}")
            if isinstance(found, EncodeError | SerializerNotInstalled):
                return AppError(f"the message cannot be encoded: {cause}", transient=False)
        return Unconfirmed(f"{broker} has not confirmed the message: {cause}")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        was_sound, self._is_sound = self._is_sound, False
        with as_app_errors(f"the broker {self._settings.broker_address}", self._settings):
            yield
        self._is_sound = was_sound
