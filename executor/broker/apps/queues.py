"""Looks for a message in the queues of a user's broker."""

from enum import Enum, auto
from typing import Any

import redis
from kombu.exceptions import ChannelError

from executor.broker import lists
from executor.broker.calls import Recall, Sent
from executor.domain.events import Millis

# After a longer gap between two looks, a worker may have come, taken the message, and stopped consuming.
_LONGEST_GAP_MILLIS = 15_000
# The broker's clock may expire a message this much earlier than the ledger's.
_SKEW_MILLIS = 1000
_NOT_FOUND = 404


class Whereabouts(Enum):
    QUEUED = auto()  # it was seen in its queue, and has never run
    UNSERVED = auto()  # its queue has messages, and no consumer
    EXPIRED = auto()  # it has expired, and its queue never had a consumer
    UNKNOWN = auto()


class RedisQueues:
    """A Redis queue is a few lists, so any message in it can be read and removed."""

    def __init__(self, channel: Any) -> None:
        # kombu's own client adds `global_keyprefix` only to the commands that kombu uses.
        self._channel, self._client = channel, redis.Redis(connection_pool=channel.pool)
        # This opens the connection that a publish will use. A fault now leaves no doubt about the message.
        self._client.ping()

    def find(self, sent: Sent, now: Millis, *, thorough: bool) -> Whereabouts:
        untaken = lists.is_untaken(self._client, self._lists(sent.queue), sent.id, thorough=thorough)
        return Whereabouts.QUEUED if untaken else Whereabouts.UNKNOWN

    def remove(self, sent: Sent) -> Recall | None:
        """Returns None if the message is not queued."""
        if (headers := lists.remove(self._client, self._lists(sent.queue), sent.id)) is None:
            return None
        return Recall.STOPPED if lists.has_run(headers) or sent.holder else Recall.NEVER_STARTED

    def _lists(self, queue: str) -> list[str]:
        channel = self._channel
        name = channel.global_keyprefix + queue
        return [f"{name}{channel.sep}{priority}" if priority else name for priority in channel.priority_steps]


class AmqpQueues:
    """RabbitMQ shows only a queue's counts.

    To find one message, a client would have to fetch the others too. That counts as their delivery, and a
    quorum queue drops a message after some of those.
    """

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def find(self, sent: Sent, now: Millis, *, thorough: bool) -> Whereabouts:
        messages, consumers = self._counts(sent.queue)
        may_be_there = messages or sent.has_expired(now + _SKEW_MILLIS)
        unbroken = sent.unserved_at is not None and now - sent.unserved_at <= _LONGEST_GAP_MILLIS
        sent.unserved_at = now if unbroken and may_be_there and not consumers else None
        if sent.unserved_at is None:
            return Whereabouts.UNSERVED if messages and not consumers else Whereabouts.UNKNOWN
        return Whereabouts.EXPIRED if sent.has_expired(now) else Whereabouts.UNSERVED

    def remove(self, sent: Sent) -> None:
        return None

    def _counts(self, queue: str) -> tuple[int, int]:
        # The broker closes a channel that asks for a missing queue, so this takes one of its own.
        try:
            declared = self._connection.channel().queue_declare(queue, passive=True)
        except ChannelError as error:
            if error.reply_code != _NOT_FOUND:
                raise
            return 0, 0
        return declared.message_count, declared.consumer_count
