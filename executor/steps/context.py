"""What a step is given: its plan, its hold on the Task, and the names in its templates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from executor.domain.cells import Column
from executor.domain.events import Millis
from executor.domain.spec import Tenant
from executor.domain.trace import Trace
from executor.ledger.admission import Message
from executor.telemetry.metrics import Measures
from executor.templates.render import Scope
from executor.templates.sandbox import TenantFields


@dataclass(frozen=True)
class PlanInfo:
    id: str
    name: str
    version: str


@dataclass(frozen=True)
class Journal:
    """The records of one step's tries. The oldest come first."""

    own: Sequence[Mapping[str, Any]] = ()
    # Reads the records of all the Task's writes to a key, given as (connection, key).
    on_key: Callable[[tuple[str | None, str]], Sequence[Mapping[str, Any]]] = lambda _: ()


class Guard(Protocol):
    """A step's hold on its Task. Each method raises once the worker's lease has passed."""

    measures: Measures
    # For whatever the step sends.
    trace: Trace | None

    @property
    def undoing(self) -> bool:
        """The step is part of a rollback, so nothing that it does will be undone."""

    @property
    def stage_run(self) -> int:
        """Tells this run of the stage from those before and after a `retry`."""

    def now(self) -> Millis:
        """On the ledger's clock. It does not raise."""

    def check(self) -> None:
        """Raises if the stage has been terminated. A step calls it while it waits for an answer."""

    def time_left(self) -> float:
        """Seconds until the stage's time-out."""

    def lease_left(self) -> float:
        """Seconds until another worker may take over, at the earliest."""

    def save(self) -> None:
        """Store the step's `state` now, before an effect."""

    def journal(self, record: dict[str, Any], *, amend: bool = False) -> None:
        """As `save`, with what an undo will need. With `amend`, it replaces the step's last record."""

    def journal_so_far(self) -> Journal:
        """What was journalled before this try."""

    def earlier_tries(self) -> Journal:
        """As `journal_so_far`, but it saves the reading and is empty if the step cannot have run before."""

    @property
    def in_doubt(self) -> bool:
        """An earlier try of this step may still take effect."""

    def unspent(self, key: str) -> str:
        """The idempotency key, or what has replaced it since a Task failed with it as its `spent_key`."""

    def doubt(self) -> None:
        """What the step has just sent may still take effect. A later try that succeeds settles that."""

    def doubt_earlier_try(self) -> None:
        """An earlier try may still take effect for a while, even though this one has succeeded."""

    def dispatch(self, message: Message, key: str, record: dict[str, Any]) -> None:
        """As `journal`, and send the message with it. Its work is watched until `settle`, or is recalled."""

    def settle(self, key: str) -> None:
        """The work that was dispatched under this key has ended."""

    def keep_alive(self, terms: dict[str, Any], interval: float) -> None:
        """As `save`. From now on, workers renew these keys for as long as the Task holds its tenant."""


class Seal(Protocol):
    """Takes the plan's secrets out of data that is to be stored, and puts them back."""

    def seal(self, data: Any) -> Any: ...

    def unseal(self, data: Any) -> Any: ...

    def mark_sensitive(self, id: str) -> None:
        """From now on, the output with this id is treated as a sensitive step's."""


@dataclass(frozen=True)
class RunContext:
    tenant: Tenant
    plan: PlanInfo
    idempotency_key: str
    attempt: int
    state: dict[str, Any]
    guard: Guard
    redactor: Seal


@dataclass(frozen=True)
class RestoreContext:
    plan: PlanInfo
    journal: Journal
    force: bool
    guard: Guard
    resources: Any


def scope_for(
    plan: PlanInfo,
    vars: Mapping[str, Any],
    tenant: Tenant,
    outputs: Mapping[str, Any],
    secret: Callable[[str], str] | None,
    firing: Mapping[str, Any] | None = None,
    columns: Mapping[str, Column] | None = None,
) -> Scope:
    return {
        **({"firing": firing} if firing else {}),
        "tenant": TenantFields(tenant, columns),
        "plan": {"id": plan.id, "name": plan.name, "version": plan.version},
        "vars": vars,
        "steps": outputs,
        "secret": secret,
    }
