"""A worker's turn on a Task: what it claims, and what it commits.

Those that every stage makes are not frozen, because a frozen dataclass is slow to build.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import StrEnum
from secrets import token_hex
from typing import Any, NamedTuple

from executor.domain.events import Millis
from executor.domain.superseding import Subject
from executor.domain.task import Task
from executor.domain.trace import Trace
from executor.ledger.admission import Message, StageMessage
from executor.ledger.codec import Codec, Stored
from executor.ledger.queue_state import QueueState
from executor.telemetry.metrics import Measures


class Gate(StrEnum):
    """Whether a Task may start a stage now."""

    OPEN = "open"
    PAUSED = "paused"
    # By the failure budget, or by a cancel or rollback of the plan that has yet to reach the Task.
    CLOSED = "closed"


@dataclass
class Workspace:
    """A Task's data that may hold secrets, and so stays out of its events."""

    outputs: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)


@dataclass
class Lease:
    task_id: str
    token: str = field(default_factory=lambda: token_hex(8))
    end: Millis = 0
    terminated: bool = False
    # A person has cut it short, so no other worker repeats its step.
    forced: bool = False
    # The words for the step that the worker is in, if nothing else keeps that step from acting late.
    # Meanwhile the lease outlasts the stage's time-out and a terminate.
    step: str | None = None

    def extend(self, end: Millis) -> None:
        self.end = max(self.end, end)


@dataclass(slots=True)
class Claim:
    stage_message: StageMessage
    task: Task
    workspace: Workspace
    now: Millis
    lease_end: Millis
    gate: Gate
    # Leases of this stage that have passed in a row, and whether that is news.
    losses: int
    newly_lost: bool
    locked: bool
    # The Task that had the tenant when this one could not get it.
    rival: str | None
    # Another Task has changed the tenant since this one's plan was submitted.
    contested: bool
    # How long the message was in the queue. None if this token had the stage already.
    waited: Millis | None
    trace_id: str
    trace: Trace | None


class Unclaimed(StrEnum):
    """Why a claim failed."""

    DUPLICATE = "duplicate"  # the message is outdated
    TWIN = "twin"  # another copy of this very message has won
    OVERTAKEN = "overtaken"  # a higher priority waits behind it
    PACED = "paced"  # the plan's rate has no room for it yet


# What entries are looked up by: a step, as (stage, step); or a Redis key, as (connection, key).
JournalTopic = tuple[int, int] | tuple[str | None, str]


@dataclass(frozen=True)
class JournalEntry:
    """What a step noted before an effect."""

    # Negative for the parts of an undo.
    stage: int
    step: int
    record: dict[str, Any]

    @property
    def topics(self) -> list[JournalTopic]:
        """Only the record of a Redis write has a `mark`."""
        step, record = (self.stage, self.step), self.record
        return [step, (record.get("connection"), record["key"])] if "mark" in record else [step]


@dataclass(frozen=True)
class KeepAlive:
    """A `renew` step's terms, and the seconds between its turns. `step` is its place in the Task."""

    step: str
    terms: dict[str, Any]
    interval: float


@dataclass(slots=True)
class Commit:
    """A change to a Task, and where it goes next."""

    stage_message: StageMessage
    task: Task
    queue_state: QueueState
    workspace: Workspace
    outputs_changed: bool
    needs_lock: bool
    delay: float = 0
    why: str = ""
    journal: JournalEntry | None = None
    # The entry takes the place of the journal's last.
    amends_journal: bool = False
    renewal: KeepAlive | None = None
    # If the step that follows this commit changes the tenant: what it acts on.
    subjects: Collection[Subject] | None = None
    # The keys and fields to which that step writes a secret.
    secret_keys: Collection[Subject] = ()
    # The message of a user's Celery task. Sent with its record, it goes once, and only under the lease.
    call: Message | None = None
    # The plan writes to a named connection, which may lose writes that the ledger keeps.
    needs_confirming: bool = False
    # The Celery result of a stage that did not fail.
    result: str | None = None
    # The chain's next link, if the place is SENT. It is not sent if another plan waits for its turn.
    link: Message | None = None
    measures: Measures = field(default_factory=Measures)
    # Lets the ledger know this commit again, if its answer is lost and it is sent twice.
    nonce: str = field(default_factory=lambda: token_hex(6))


@dataclass(slots=True)
class Receipt:
    lease_end: Millis
    can_admit: bool
    can_advance: bool


class RenewedLease(NamedTuple):
    """The answer to a lease's renewal. `Lease` describes the fields."""

    end: Millis
    terminated: bool
    forced: bool


class LeaseLost(BaseException):
    """The lease has expired, or the tenant's lock is gone. The ledger will send the stage again.

    This is a BaseException, so that a custom step's `except Exception` cannot swallow it.
    """


JOURNAL = Codec(Stored[JournalEntry])
