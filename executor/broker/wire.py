"""Celery's messages as kombu keeps them in Redis, so that a script can send one with the record of it.

Only this module knows kombu's format. Tests compare it with what stock Celery sends.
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

_TRANSIENT, _PERSISTENT = 1, 2
_SENT = "task.sent"
_PIDBOX = "celery.pidbox"
# kombu's default, and the `sep` that Celery's documentation suggests for priorities.
_SEPARATORS = (Channel.sep, ":")


def queue_entry(task: Any, queue: str, priority: int = 0) -> dict[str, object]:
    """The Redis list, and what is pushed on it. `task` is what Celery's `as_task_v2` gives.

    The list is the one that has the queue's name. Which others a worker reads depends on its own settings.
    """
    properties = {**task.properties, "delivery_mode": _PERSISTENT, "priority": priority}
    return {"list": queue, "body": _envelope(task.body, task.headers, properties, "", queue)}


def wakeup(queue: str) -> dict[str, object]:
    """As `queued`, for a message that carries nothing."""
    return {"list": queue, "body": _envelope(None, {}, {"delivery_mode": _TRANSIENT}, "", queue)}


def lists_of(queue: str) -> list[str]:
    """The Redis lists in which another app may put a queue's messages, by priority. The highest is first."""
    return [queue, *(f"{queue}{sep}{priority}" for priority in range(1, 10) for sep in _SEPARATORS)]


def sent_event_entry(sent_event: Mapping[str, Any], queue: str, database: int) -> dict[str, object]:
    """The channel of the task-sent event, by which Flower learns of a queued task, and what is published."""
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
    """The channel of a remote control command to the workers, and what is published."""
    body = {"method": method, "arguments": arguments, "destination": None, **options}
    properties = {"delivery_mode": _TRANSIENT, "priority": 0}
    channel = Channel.keyprefix_fanout.format(db=database) + _PIDBOX
    return channel, _envelope(body, {"clock": 0, "expires": 0}, properties, _PIDBOX, "")


def parse_envelope(envelope: str) -> tuple[dict[str, Any], Any]:
    """The headers and the body of a message in JSON."""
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
                "delivery_tag": os.urandom(16).hex(),
            },
        }
    )
