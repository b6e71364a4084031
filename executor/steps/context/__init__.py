"""What a running step is given: its leased Task, its redactor, and the variables of its templates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from executor.domain.spec import StepSpec, Tenant
from executor.steps.context.leased_task import Journal, LeasedTask
from executor.steps.context.redactor import Redactor
from executor.steps.context.variables import PlanInfo, variables_for

__all__ = ["Journal", "LeasedTask", "PlanInfo", "RestoreContext", "RunContext", "variables_for"]


@dataclass(frozen=True)
class RunContext:
    """What a step's `run` and `undo` are given."""

    tenant: Tenant
    plan: PlanInfo
    idempotency_key: str
    attempt: int
    state: dict[str, Any]
    guard: LeasedTask
    redactor: Redactor
    # Adds text to the Task's log, and no line break. Secrets are masked, even one that is split between two
    # calls. Any thread may call it until the step returns. It never raises, and never waits for Redis.
    log: Callable[[str], None]
    # In an undo: lists in `not_undone` something that remains.
    leave: Callable[[str], None]
    # Returns a key for an effect that no `retry` may repeat. See `once_key.py`.
    once_key: Callable[[], str]
    # In `undo`: the stage's `rollback` steps will run, and take back what has no undo of its own.
    rollback_follows: bool
    # In `undo`: steps that came before this one will be taken back, which may remove this one's effect too.
    earlier_undone: bool
    # The ledger has seen this step succeed with these fields, and has not seen it undone.
    has_succeeded: bool
    # The step as it was written.
    spec: StepSpec
    # See `PlanDefinition.folder`.
    folder: str | None


@dataclass(frozen=True)
class RestoreContext:
    """What a step type's `restore` is given. It has no variables, because a restore renders no template."""

    plan: PlanInfo
    journal: Journal
    force: bool
    guard: LeasedTask
    resources: Any
