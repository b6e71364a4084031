"""The Redis streams that contain events. They are named without the namespace.

Each plan has a stream with its whole history. The feed has the recent events of all plans and schedules, and
the progress stream has the last minute of heartbeats.
"""

from typing import NamedTuple

from executor.domain.errors import NotFound

FEED, PROGRESS = "feed", "progress"
# An entry id that comes before every real one.
START = "0-0"


class StreamEntry(NamedTuple):
    """An entry contains the events of one change."""

    id: str
    fields: dict[str, str]

    @property
    def is_pointer(self) -> bool:
        """A new plan has too many events to copy to the feed, so the feed points at the plan's history.

        Such an entry stands for the history of the plan `plan`, up to and including the entry `until`.
        """
        return "until" in self.fields


def stream_of(plan_id: str) -> str:
    return f"plan:{plan_id}:events"


def gone(plan_id: str) -> NotFound:
    return NotFound(f"Plan {plan_id} has just been archived, or its retention has ended.")
