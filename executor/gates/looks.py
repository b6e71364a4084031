"""Reads the looks that a plan's history has kept."""

from collections.abc import Iterator, Sequence

from executor.domain.events import EventType, Millis
from executor.domain.gates.look import Look
from executor.domain.task import plan_id_of
from executor.ledger.codec import EVENTS
from executor.ledger.connection import chunks, time_of
from executor.ledger.ledger import Ledger

_ENTRIES_AT_ONCE = 100


def read_looks(ledger: Ledger, task_ids: Sequence[str], before: Millis | None) -> Iterator[Look]:
    """Yields the looks that these Tasks took before a time, the newest first. It reads only as it must."""
    connection = ledger.tasks.connection
    for task_id in reversed(task_ids):
        stream = connection.key("plan", plan_id_of(task_id), "events")
        with connection.redis() as client:
            ids = list(dict.fromkeys((client.hget(connection.key("task", task_id), "entries") or "").split()))
        # A look is stored after it began, so the first entry from `before` on may still be wanted.
        wanted = len(ids) if before is None else sum(time_of(id) < before for id in ids) + 1
        for chunk in chunks(reversed(ids[:wanted]), _ENTRIES_AT_ONCE):
            with connection.redis() as client, client.pipeline(transaction=False) as pipe:
                for id in chunk:
                    pipe.xrange(stream, id, id)
                entries = [fields for found in pipe.execute() for _, fields in found]
            for event in (event for fields in entries for event in EVENTS.decode(fields["events"])):
                if event.type is EventType.GATES_LOOKED and (before is None or event.at < before):
                    yield Look.read(event.at, event.data)
