"""Makes sure that a side of a comparison sends the task events that Flower reads."""

import json
from base64 import b64decode
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.processes import connect, wait_until

_TYPES = ("task-sent", "task-received", "task-started", "task-succeeded")


@contextmanager
def expecting_events(url: str, stages: int) -> Iterator[None]:
    """Requires the block to send task events. Use it only in untimed blocks, because listening takes CPU."""
    heard = Counter[str]()
    with connect(url) as server, server.pubsub() as listener:
        listener.psubscribe("*celeryev*")
        wait_until(listener.get_message, "the subscription")
        yield

        def all_heard() -> bool:
            while message := listener.get_message():
                body = json.loads(b64decode(json.loads(message["data"])["body"]))
                heard.update(event["type"] for event in (body if isinstance(body, list) else [body]))
            return all(heard[type] >= stages for type in _TYPES)

        wait_until(all_heard, f"{stages} each of {', '.join(_TYPES)}", 30)
