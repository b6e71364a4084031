"""What the use cases need from outside. Each write is atomic, and safe to send twice."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from executor.application.records import (
    Admission,
    Claim,
    Commit,
    Duplicate,
    Order,
    PlanRecord,
    Receipt,
    TaskRecord,
)
from executor.domain.events import Millis
from executor.domain.failure import Failure
from executor.domain.plan import Plan
from executor.domain.spec import Change
from executor.domain.task import Task


class Plans(Protocol):
    def now(self) -> Millis: ...

    def get(self, plan_id: str) -> PlanRecord:
        """Raises NotFound."""

    def change(self, plan_id: str) -> Change: ...

    def keyed(self, key: str) -> tuple[str, str] | None:
        """The id and digest of the plan that was submitted with this idempotency key."""

    def store(self, plan: Plan, change: Change, tasks: Iterable[Task]) -> None:
        """Store a draft. Nothing of it shows or runs, and it is swept away unless it is accepted."""

    def accept(self, plan: Plan, key: str | None, digest: str) -> tuple[str, str]:
        """Make the draft real, unless another plan has the key. Returns what `keyed` would."""

    def save(self, plan: Plan, moves: int | None = None, result: Mapping[str, object] | None = None) -> None:
        """Raises Outdated if the plan has changed, or its counts have since `moves`."""


class Tasks(Protocol):
    def claim(self, order: Order, token: str) -> Claim | Duplicate: ...

    def commit(self, commit: Commit, token: str) -> Receipt:
        """Raises LeaseLost or Outdated."""

    def renew(self, tokens: Mapping[str, str]) -> dict[str, Millis]:
        """Renew the leases given as token to Task id. Returns the new end of each that still holds."""

    def announce(self, tasks: Sequence[Task]) -> None:
        """Tell subscribers how far these Tasks have come."""

    def holders(self, tenants: Sequence[str]) -> dict[str, str]:
        """For each of the tenants that is held, the Task that holds it."""

    def read(self, task_ids: Iterable[str]) -> Iterator[TaskRecord]: ...

    def blocked(self, plan_id: str) -> Iterator[TaskRecord]: ...


class Backlog(Protocol):
    def admit(self) -> Admission:
        """Wake what is due, hand out slots and locks, and mark as sent what the queue has room for."""

    def recover(self) -> list[Order]:
        """Take back lost messages and passed leases. Returns the orders that lost their worker."""

    def heartbeat(self) -> Collection[str]:
        """Renew the locks that are due, and return their Tasks' ids."""

    def unsettled(self) -> list[str]:
        """Plans whose Tasks have all ended."""

    def sweep(self) -> bool:
        """Delete a chunk of what is past its retention. False if there was nothing."""


class Broker(Protocol):
    def send(self, chains: Sequence[tuple[Order, str, Change | None]]) -> None:
        """Send a group with a chain for each (first order, tenant, change); without a change, of one link."""

    def mark_failed(self, order: Order, failure: Failure) -> None:
        """Show a stage as failed whose worker can no longer say so."""


@dataclass(frozen=True)
class Ports:
    plans: Plans
    tasks: Tasks
    backlog: Backlog
    broker: Broker
