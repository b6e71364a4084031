"""Finds a task's message in the Redis lists that make up a queue."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

_PAGE = 1000
# A look that is repeated for as long as a task waits reads only this many of the newest messages.
_NEWEST = 100


def is_untaken(client: Any, names: Sequence[str], celery_id: str, *, thorough: bool) -> bool:
    """Tells whether the task is queued and has never run. Only a `thorough` look reads a long queue whole."""
    return any(not has_run(headers) for _, _, headers in _found(client, names, celery_id, thorough))


def remove(client: Any, names: Sequence[str], celery_id: str) -> dict[str, Any] | None:
    """Removes the task's message and returns its headers, or returns None if it is not queued."""
    found = _found(client, names, celery_id, thorough=True)
    return next((headers for name, message, headers in found if client.lrem(name, 1, message)), None)


def has_run(headers: Mapping[str, Any]) -> bool:
    return bool(headers.get("retries") or headers.get("redelivered"))


def _found(
    client: Any, names: Sequence[str], celery_id: str, thorough: bool
) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Yields the list, the message and the headers of each of the task's messages."""
    with client.pipeline(transaction=False) as pipe:
        for name in names:
            pipe.type(name)
        kinds = pipe.execute()
    for name in (name for name, kind in zip(names, kinds, strict=True) if kind in ("list", b"list")):
        for message in _walk(client, name) if thorough else client.lrange(name, 0, _NEWEST - 1):
            if (celery_id.encode() if isinstance(message, bytes) else celery_id) in message:
                with suppress(ValueError, LookupError):
                    if (headers := json.loads(message)["headers"])["id"] == celery_id:
                        yield name, message, headers


def _walk(client: Any, name: str) -> Iterator[Any]:
    # Messages are pushed at the head and taken from the tail, so a walk from the head misses none.
    start = 0
    while page := client.lrange(name, start, start + _PAGE - 1):
        yield from page
        start += _PAGE
