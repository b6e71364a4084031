"""What a worker claims, and what it commits.

The values that every stage builds are not frozen, because a frozen dataclass is slow to build.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from executor.domain.events import Millis
from executor.domain.superseding import Subject
from executor.domain.task import Task
from executor.domain.trace import Trace
from executor.ledger.admission import Message, StageMessage
from executor.ledger.codec import Codec, Stored
from executor.ledger.nonces import nonce
from executor.ledger.queue_state import QueueState
from executor.telemetry.metrics import Measures


class Gate(StrEnum):
    """Whether a Task may start a stage now."""

    OPEN = "open"
    PAUSED = "paused"
    # The failure budget is spent, or a cancel or rollback of the plan has yet to reach the Task.
    CLOSED = "closed"
    # The stage would be the Task's start, and its window is closed or a freeze covers it.
    ASLEEP = "asleep"


@dataclass
class Workspace:
    """A Task's outputs and its step's state. They may contain secrets, so they stay out of its events."""

    outputs: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)
    # The outputs of the plan's `before`, which the Task only reads.
    shared: dict[str, Any] = field(default_factory=dict)


@dataclass
class Lease:
    """A worker's right to change one Task. The thread that renews it updates these fields."""

    task_id: str
    token: str = field(default_factory=nonce)
    end: Millis = 0
    terminated: bool = False
    # A person has cut the lease short, so no other worker will repeat its step.
    forced: bool = False
    # Describes the step that the worker is in, unless that step is fenced against acting late.
    # While this is set, the lease outlasts the stage's time-out and a terminate.
    step: str | None = None
    # The worker is in a step, but the ledger has yet to learn that the stage has started, and its time-out.
    starting: bool = False

    def extend(self, end: Millis) -> None:
        self.end = max(self.end, end)


@dataclass(slots=True)
class Claim:
    """What a worker is given with a stage."""

    stage_message: StageMessage
    task: Task
    workspace: Workspace
    now: Millis
    lease_end: Millis
    gate: Gate
    # How many leases of this stage have expired in a row, and whether the latest has yet to be recorded.
    losses: int
    newly_lost: bool
    locked: bool
    # The Task that held the tenant when this one could not get its lock.
    rival: str | None
    # Another Task has changed the tenant since this one's plan was submitted.
    contested: bool
    # How long the message was queued. None if this token had already claimed the stage.
    waited: Millis | None
    trace_id: str
    trace: Trace | None


class Unclaimed(StrEnum):
    """Why a claim failed."""

    DUPLICATE = "duplicate"  # the message is outdated
    TWIN = "twin"  # another copy of this very message has won
    OVERTAKEN = "overtaken"  # a higher priority waits behind it, and its stage has not begun
    PACED = "paced"  # the plan's rate has no room for it yet


# Entries are looked up by a step, as (stage, step), or by a Redis key, as (connection, key).
JournalTopic = tuple[int, int] | tuple[str | None, str]


@dataclass(frozen=True)
class JournalEntry:
    """What a step has recorded for its undo."""

    # The stage is negative for the parts of an undo.
    stage: int
    step: int
    record: dict[str, Any]

    @property
    def topics(self) -> list[JournalTopic]:
        """What the entry is indexed by: its step, and its key if it is a Redis write, which has a `mark`."""
        step, record = (self.stage, self.step), self.record
        return [step, (record.get("connection"), record["key"])] if "mark" in record else [step]


@dataclass(frozen=True)
class KeepAlive:
    """A `renew` step's terms, and the seconds between its renewals. `step` is `STAGE:STEP`."""

    step: str
    terms: dict[str, Any]
    interval: float


@dataclass(slots=True)
class Commit:
    """A change to a leased Task, and the queue state that it goes to."""

    stage_message: StageMessage
    task: Task
    queue_state: QueueState
    workspace: Workspace
    outputs_changed: bool
    needs_lock: bool
    # For the queue state WAITING: the seconds to wait, and what the Task waits for.
    delay: float = 0
    why: str = ""
    # For the queue state ASLEEP: the id of another plan's Task, which may bring a required version.
    awaits: str | None = None
    journal: JournalEntry | None = None
    # If true, `journal` replaces the journal's last entry.
    amends_journal: bool = False
    renewal: KeepAlive | None = None
    # What the next step acts on. None unless that step changes the tenant on the way forward.
    subjects: Collection[Subject] | None = None
    # The keys and fields to which that step writes a secret.
    secret_keys: Collection[Subject] = ()
    # The message of a user's Celery task. The commit sends it, so it goes out once, and only under the lease.
    call: Message | None = None
    # The plan writes to a named connection, which may lose writes that the ledger keeps.
    needs_confirming: bool = False
    # The Celery result of a stage that did not fail.
    result: str | None = None
    # The chain's next link, for the queue state SENT. It is not sent if another plan is waiting to take
    # turns.
    link: Message | None = None
    measures: Measures = field(default_factory=Measures)
    # The ledger recognises the commit by this, if its answer is lost and it is sent twice.
    nonce: str = field(default_factory=nonce)


@dataclass(slots=True)
class Receipt:
    """The answer to a commit."""

    lease_end: Millis
    # The commit has made room for another Task.
    can_admit: bool
    # The commit has marked the plan dirty.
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
