"""The format of an archive: a plan's events, and all else that cannot be derived from them.

Each line is one part. The Head comes first, then the Events, a TaskPart for each Task, the Marks, and the
End.
"""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from executor.domain.events import Event
from executor.ledger.codec import Codec, Stored
from executor.ledger.logs import Piece

EntryId = Annotated[str, Field(pattern=r"^[0-9]{1,15}-[0-9]{1,15}$")]
Number = Annotated[int, Field(ge=0, lt=10**13)]


@dataclass(frozen=True)
class PlanKept:
    """The fields of the plan's hash that cannot be derived from events, under their stored names."""

    serial: Number
    order: Number
    keep_outputs: Number = 1
    reach: Number = 0
    last_end: Number = 0
    stale_at: Number | None = None
    stale_next: Number | None = None
    scan: str | None = None


@dataclass(frozen=True)
class TaskKept:
    """The fields of a Task's hash that cannot be derived from events, under their stored names."""

    ticket: Number = 0
    outdated_ticket: Number | None = None
    took: Number | None = None
    first_took: Number | None = None
    overtaken: Number | None = None
    subjects: str | None = None
    outputs: str | None = None
    renewals: str | None = None
    renew_every: Number | None = None
    log_end: Number | None = None


@dataclass(frozen=True)
class Head:
    id: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
    kept: PlanKept
    kind: Literal["plan"] = "plan"


@dataclass(frozen=True)
class Events:
    entry: EntryId
    events: list[Event]
    kind: Literal["events"] = "events"


@dataclass(frozen=True)
class TaskPart:
    id: str
    kept: TaskKept
    journal: list[str] = field(default_factory=list)
    log: list[Piece] | None = None
    kind: Literal["task"] = "task"


@dataclass(frozen=True)
class Marks:
    """Some of the plan's marks, which record the Redis writes and restores that have taken effect."""

    marks: dict[str, str]
    kind: Literal["marks"] = "marks"


@dataclass(frozen=True)
class End:
    """Shows that the file is complete."""

    kind: Literal["end"] = "end"


Part = Annotated[Head | Events | TaskPart | Marks | End, Field(discriminator="kind")]

PART: Codec[Part] = Codec(Stored[Part])
