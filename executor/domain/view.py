"""The base of the objects that callers see, and the times in them."""

from datetime import UTC, datetime

from pydantic import BaseModel, ConfigDict

from executor.domain.events import Millis


def moment(millis: Millis) -> datetime:
    return datetime.fromtimestamp(millis / 1000, UTC)


def clock(time: datetime) -> str:
    """A time in UTC as text, to the second."""
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def fine_clock(time: datetime) -> str:
    """To the millisecond."""
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class View(BaseModel):
    # Built at first use: a command needs few of them.
    model_config = ConfigDict(frozen=True, defer_build=True)
