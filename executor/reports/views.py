"""What callers see of a plan's actions and of its report."""

from datetime import datetime

from pydantic import Field

from executor.domain.view import View


class ActionView(View):
    """One thing that a person did to a plan or to some of its tenants, or that Executor did by itself."""

    at: datetime
    # It is `executor` for what no person asked for.
    by: str
    # submit, start, approve, override, update, pause, resume, cancel, retry, rollback or drop. Executor's own
    # are also open_wave, ask_approval, hook, gate_held, gate_released, gate_failed, stop and end.
    action: str
    # A sentence without its subject or its reason, such as "Approved wave canary".
    text: str
    reason: str | None = None
    wave: str | None = None
    # For an action on some of the tenants, the first few and how many there were. Otherwise empty and 0.
    tenants: list[str] = Field(default_factory=list)
    count: int = 0
