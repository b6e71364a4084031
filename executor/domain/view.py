"""The base model of the objects that callers see, and the formats of their times."""

from datetime import UTC, datetime

from pydantic import BaseModel, ConfigDict

from executor.domain.events import Millis


def moment(millis: Millis) -> datetime:
    return datetime.fromtimestamp(millis / 1000, UTC)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def clock(time: datetime) -> str:
    """Formats a time in UTC to the second."""
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def fine_clock(time: datetime) -> str:
    """Formats a time in UTC to the millisecond."""
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class View(BaseModel):
    # Each model is built at its first use, because a command needs only a few of them.
    model_config = ConfigDict(frozen=True, defer_build=True)
