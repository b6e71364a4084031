"""The words for each kind of blocker. Each text completes the phrase "waiting for"."""

from collections.abc import Iterable
from typing import NamedTuple

from executor.domain.events import Millis
from executor.domain.plan import Plan
from executor.domain.view import clock, moment
from executor.ledger.blockers import BlockerKind
from executor.status.views import BlockerView


class Wording(NamedTuple):
    """A kind's templates. `_blocker` has the names that they may use."""

    text: str
    # The text for a plan, if that is not "COUNT for TEXT".
    of_plan: str | None = None


def _uncounted(text: str) -> Wording:
    return Wording(text, of_plan=text)


WORDINGS = {
    BlockerKind.STOP_REQUEST: Wording("the plan's {detail} to reach it", "it is being cancelled"),
    BlockerKind.NOT_STARTED: Wording("a person to start the plan", "a person to start it"),
    BlockerKind.PAUSED: Wording("a person to resume the plan", "a person to resume it"),
    BlockerKind.HOOK: _uncounted("{detail}"),
    BlockerKind.GATE: _uncounted("{detail}"),
    BlockerKind.FAILURE_BUDGET: Wording("the failure budget: {detail}"),
    BlockerKind.WAVE: Wording("wave {detail} to open"),
    BlockerKind.FREEZE: Wording("freeze {detail}"),
    BlockerKind.WINDOW: Wording("{detail}"),
    BlockerKind.REQUIRES: Wording("{detail}"),
    BlockerKind.MAX_CONCURRENCY: Wording("a slot (max_concurrency {max_concurrency})"),
    BlockerKind.GROUP: Wording("a slot in a full group (max_concurrency_per {caps})"),
    BlockerKind.RATE: Wording("the rate ({rate})"),
    BlockerKind.NO_WORKER: _uncounted("no worker is running{detail}"),
    BlockerKind.UNSERVED_QUEUE: _uncounted("no worker is running on the {detail}"),
    BlockerKind.TENANT_LOCK: Wording(
        "the tenant, held by {detail}", "{count:,} for tenants held by {detail}"
    ),
    BlockerKind.FREE_WORKER: Wording("a free worker"),
    BlockerKind.HELD: Wording(
        "a person to resume it", "{count:,} for a person to resume them by tenant or wave"
    ),
    BlockerKind.WAIT: Wording("{detail}"),
    BlockerKind.OVERDUE_STEP: Wording(
        "{detail}, which is overdue (rollback --force or cancel --force goes on without it)"
    ),
    BlockerKind.RUNNING_STEP: Wording("its {detail}", "{count:,} for a step to end{detail}"),
    BlockerKind.APPROVAL: _uncounted("a person to approve {detail}"),
    BlockerKind.BAKE: _uncounted("wave {detail} to bake until {until}"),
    BlockerKind.BATCH: _uncounted("a {detail} to reach the rest of its tenants"),
    BlockerKind.CONFIRMATION: _uncounted("its named connections to confirm its writes{detail}"),
    BlockerKind.WORKER_STARTING: _uncounted("a worker to start"),
}

# A plan's status shows its waves and its budget on lines of their own, so its `waiting_for` leaves them out.
_SHOWN_ELSEWHERE = (BlockerKind.WAVE, BlockerKind.FAILURE_BUDGET)


def plan_blocker(
    plan: Plan, kind: BlockerKind, count: int | None = None, *, detail: str = "", until: Millis | None = None
) -> BlockerView:
    wording = WORDINGS[kind]
    return _blocker(wording.of_plan or f"{{count:,}} for {wording.text}", plan, kind, count, detail, until)


def task_blocker(
    plan: Plan, kind: BlockerKind, *, detail: str = "", until: Millis | None = None
) -> BlockerView:
    return _blocker(WORDINGS[kind].text, plan, kind, 1, detail, until)


def plan_waiting_for(blockers: Iterable[BlockerView]) -> str | None:
    return "; ".join(blocker.text for blocker in blockers if blocker.kind not in _SHOWN_ELSEWHERE) or None


def _blocker(
    template: str, plan: Plan, kind: BlockerKind, count: int | None, detail: str, until: Millis | None
) -> BlockerView:
    time = moment(until) if until else None
    text = template.format(
        detail=detail,
        count=count,
        until=time and clock(time),
        max_concurrency=plan.max_concurrency,
        caps=", ".join(f"{field}: {cap}" for field, cap in plan.max_concurrency_per.items()),
        rate=plan.rate,
    )
    return BlockerView(kind=kind, count=count, until=time, text=text)
