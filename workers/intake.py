"""Takes requests from the inbox, and hands each to Celery's consumer as its original message."""

import hashlib
import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any

from celery import states
from celery.exceptions import NotRegistered, TaskRevokedError
from kombu import Message, Queue
from kombu.serialization import prepare_accept_content
from kombu.utils import json
from pydantic import AfterValidator, StrictFloat, TypeAdapter

from executor.broker.inbox import LEASE, POISONED, Kept, RequestLease
from executor.broker.outage import is_outage
from executor.domain.errors import ExecutorError
from executor.domain.task import POISON_LOSSES
from executor.domain.view import moment
from workers.fetching import fetches
from workers.requests import ControlTask
from workers.system import app, system

log = logging.getLogger(__name__)
inbox = system.inbox

# A request that keeps losing its worker is refused by its own task, which may have to clean up. After this
# many tries even that is failing, so the request is refused here.
_MOST_TRIES = 2 * POISON_LOSSES

_Time = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]


@dataclass(frozen=True)
class _Call:
    """What a message asks for. It is validated here, because a wrong field would stop Celery's worker."""

    task: str
    args: list[Any] = field(default_factory=list)
    kwargs: dict[str, Any] = field(default_factory=dict)
    canvas: dict[str, Any] | None = None
    eta: _Time | None = None
    expires: _Time | None = None
    timelimit: tuple[StrictFloat | None, StrictFloat | None] | None = None
    stamped_headers: list[str] | None = None
    stamps: dict[str, Any] | None = None


_CALL = TypeAdapter(_Call)


class ControlQueue(Queue):  # type: ignore[misc]
    """The control queue, whose consumer really consumes wake-ups and takes one request for each.

    In that way Celery's prefetch limit applies to requests, and they take turns with the other queues.
    """

    def consume(self, consumer_tag: str = "", callback: Any = None, **options: Any) -> Any:
        wakeups = Queue(inbox.wakeups, channel=self.channel)
        return wakeups.consume(consumer_tag, partial(_on_wakeup, callback), **options)


def _on_wakeup(consumer: Callable[[Message], None], wakeup: Message) -> None:
    kept = None
    try:
        if (kept := inbox.take()) and (message := _prepare(kept, wakeup)):
            consumer(message)
            return
    except ExecutorError as error:
        log.warning("A request could not be taken now, and will be tried again: %s", error)
        if kept and is_outage(error):
            inbox.excuse(kept.id)
    wakeup.ack()


def _prepare(kept: Kept, wakeup: Message) -> Message | None:
    """Returns the message to run now, or None if the request has been refused or postponed."""
    lease, celery_id = RequestLease(kept.id, kept.tries), None
    try:
        message = _message_of(kept, wakeup)
        # Version 1 of Celery's protocol has the id in the body, and version 2 has it in a header.
        given = str(message.headers.get("id") or message.decode()["id"])
        # This raises for an id that is not valid Unicode, under which no result could be stored.
        celery_id = given.encode().decode()
        lease = replace(lease, wants_result=not message.headers.get("ignore_result"))
        call = _call_of(message)
    except Exception as error:  # A sender may have pushed anything.
        log.warning("Message %s on %s cannot be read: %s", celery_id, inbox.queue, type(error).__name__)
        if celery_id is None:
            inbox.discard(kept.id)
        else:
            _refuse(lease, celery_id, _unreadable(error))
        return None

    digest = hashlib.sha256(ascii((celery_id, call.task, call.args, call.kwargs)).encode()).hexdigest()
    lease = replace(lease, applied=inbox.applied_key(digest[:32]))
    if refusal := _refusal(call, celery_id, kept):
        log.warning("Request %s is not run: %r", celery_id, refusal)
        _refuse(lease, celery_id, refusal)
        return None
    if call.eta and call.eta > (now := datetime.now(UTC)):
        inbox.postpone(kept.id, call.eta - now)
        return None

    if not fetches.admit(kept, celery_id, call.task, call.args, call.kwargs):
        return None

    if call.expires and call.expires > moment(kept.first_try):
        # The first try began in time and may have taken effect, so Celery must not expire this one.
        message.headers["expires"] = None
    # Storing the result is what removes the request from the inbox, so Celery must never skip that.
    message.headers |= {"ignore_result": False, "eta": None, "id": celery_id}
    message.properties[LEASE] = asdict(lease)
    return message


def _message_of(kept: Kept, wakeup: Message) -> Message:
    envelope = json.loads(kept.message)
    # With the wake-up's tag, an acknowledgement frees the wake-up's share of the prefetch limit, and a
    # rejection requeues only the wake-up.
    envelope["properties"]["delivery_tag"] = wakeup.delivery_tag
    message = wakeup.channel.message_to_python(envelope)
    message.accept = prepare_accept_content(app.conf.accept_content)
    return message


def _call_of(message: Message) -> _Call:
    body = message.decode()
    if not isinstance(body, dict):
        body = dict(zip(("args", "kwargs", "canvas"), body, strict=True))
    return _CALL.validate_python(body | message.headers)


def _refusal(call: _Call, celery_id: str, kept: Kept) -> Exception | None:
    """Returns the error with which to answer the request instead of running it, if any."""
    if not isinstance(app.tasks.get(call.task), ControlTask):
        return NotRegistered(call.task)  # type: ignore[no-any-return]
    if inbox.is_revoked(celery_id):
        return TaskRevokedError("revoked")  # type: ignore[no-any-return]
    return ValueError(POISONED) if kept.tries > _MOST_TRIES else None


def _unreadable(error: Exception) -> ValueError:
    return ValueError(f"The request cannot be read: {error}")


def _refuse(lease: RequestLease, celery_id: str, error: Exception) -> None:
    state = states.REVOKED if isinstance(error, TaskRevokedError) else states.FAILURE
    app.backend.answer(lease, celery_id, error, state)
