"""Builds Celery messages in kombu's Redis format, so that one script can record a message and send it.

Only this module knows that format. Tests compare its messages with those of stock Celery.
"""

import json
import os
import time
from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any

from celery.events.event import EVENT_EXCHANGE_NAME
from celery.utils.nodenames import anon_nodename
from celery.utils.time import utcoffset
from kombu.transport.redis import Channel
from pydantic_core import to_json

from executor.ledger.nonces import nonce

_TRANSIENT, _PERSISTENT = 1, 2
_SENT = "task.sent"
_PIDBOX = "celery.pidbox"
# These are kombu's default `sep`, and the one that Celery's documentation suggests for priorities.
_SEPARATORS = (Channel.sep, ":")


def queue_entry(task: Any, queue: str, priority: int = 0) -> dict[str, object]:
    """Returns the Redis list for a task's message, and the body to push. `task` comes from `as_task_v2`.

    The list is always the one with the queue's own name, whatever the priority. Every worker reads that one.
    Which other lists it reads depends on its `sep` and `priority_steps`.
    """
    properties = {**task.properties, "delivery_mode": _PERSISTENT, "priority": priority}
    return {"list": queue, "body": _envelope(task.body, task.headers, properties, "", queue)}


def wakeup(queue: str) -> dict[str, object]:
    """Returns the same as `queue_entry`, for a message that carries nothing."""
    return {"list": queue, "body": _envelope(None, {}, {"delivery_mode": _TRANSIENT}, "", queue)}


def lists_of(queue: str) -> list[str]:
    """Returns the Redis lists in which another app may put a queue's messages, the highest priority first."""
    return [queue, *(f"{queue}{sep}{priority}" for priority in range(1, 10) for sep in _SEPARATORS)]


def sent_event_entry(sent_event: Mapping[str, Any], queue: str, database: int) -> dict[str, object]:
    """Returns the channel and the body of the task-sent event, from which Flower learns of a queued task."""
    sender = {"hostname": anon_nodename()}
    when = {"timestamp": time.time(), "utcoffset": utcoffset(), "clock": 0, "pid": os.getpid()}
    where = {"queue": queue, "exchange": "", "routing_key": queue}
    event = {**sent_event, **sender, **when, **where, "type": "task-sent"}
    properties = {"delivery_mode": _TRANSIENT, "priority": 0}
    return {
        "channel": f"{Channel.keyprefix_fanout.format(db=database)}{EVENT_EXCHANGE_NAME}/{_SENT}",
        "event": _envelope(event, sender, properties, EVENT_EXCHANGE_NAME, _SENT),
    }


def command(method: str, arguments: Mapping[str, Any], database: int, **options: Any) -> tuple[str, bytes]:
    """Returns the channel and the body of a remote control command to the workers."""
    body = {"method": method, "arguments": arguments, "destination": None, **options}
    properties = {"delivery_mode": _TRANSIENT, "priority": 0}
    channel = Channel.keyprefix_fanout.format(db=database) + _PIDBOX
    return channel, _envelope(body, {"clock": 0, "expires": 0}, properties, _PIDBOX, "")


def parse_envelope(envelope: str) -> tuple[dict[str, Any], Any]:
    """Returns the headers and the body of a message whose content is JSON."""
    message = json.loads(envelope)
    return message["headers"], json.loads(b64decode(message["body"]))


def _envelope(
    body: object, headers: Mapping[str, Any], properties: Mapping[str, Any], exchange: str, routing_key: str
) -> bytes:
    return to_json(
        {
            "body": b64encode(to_json(body)),
            "content-encoding": "utf-8",
            "content-type": "application/json",
            "headers": headers,
            "properties": {
                **properties,
                "delivery_info": {"exchange": exchange, "routing_key": routing_key},
                "body_encoding": "base64",
                "delivery_tag": nonce(16),
            },
        }
    )
