"""Applies a request to a chunk of Tasks, including those that workers are running."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from executor.domain.errors import Refused
from executor.domain.hook import Hook
from executor.domain.plan.control import reopen
from executor.domain.request import Action, Request
from executor.domain.superseding import bars_retry
from executor.domain.task import Task, plan_id_of
from executor.domain.task.control import Setting, control
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import Batch, PlanRecord, Scan
from executor.ledger.queue_state import QueueState
from executor.ledger.task_record import Amendment, Contest, TaskRecord

_REFUSALS_SHOWN = 10

# Tells whether the request is meant for the Task. False skips the Task silently. Raising Refused skips it
# with a warning.
Wanted = Callable[[TaskRecord], bool]


@dataclass
class Verdict:
    """What a request does to some Tasks: the changes to save, and which Tasks accept or refuse it."""

    amendments: list[Amendment] = field(default_factory=list)
    # The ids of the Tasks that accepted the request, now or earlier.
    accepted: set[str] = field(default_factory=set)
    # The reason for each refusal, by the id of the Task or plan.
    refusals: dict[str, str] = field(default_factory=dict)

    def add(self, other: "Verdict") -> None:
        self.accepted |= other.accepted
        self.refusals |= other.refusals

    def refusal(self) -> Refused:
        reasons = list(islice(self.refusals.values(), _REFUSALS_SHOWN))
        if more := len(self.refusals) - len(reasons):
            reasons.append(f"And {more:,} more tenants.")
        return Refused("\n".join(reasons))

    @property
    def left_out(self) -> list[str]:
        return [f"Left out: {line}" for line in str(self.refusal()).splitlines()]


def judge(
    ledger: Ledger, record: PlanRecord, task_ids: Sequence[str], request: Request, wanted: Wanted
) -> Verdict:
    """Decides what becomes of each Task, and reopens the plan if a Task has work again. Saves nothing."""
    plan, verdict = record.plan, Verdict()
    contests = ledger.tasks.contests(task_ids) if request.action is Action.RETRY and not request.force else {}
    for before in ledger.tasks.read(task_ids):
        task = before.task.copy()
        setting = Setting(
            now=record.now,
            busy=before.busy,
            wave_open=task.wave < plan.opened,
            plan_paused=plan.paused,
            plan_rolled_back=plan.rolled_back,
            gate_failed=plan.hooks.failure_of(Hook.GATES) is not None,
            stale_at=record.stale_at,
        )
        try:
            if not wanted(before):
                continue
            if task.status.ended and task.id in contests:
                setting = replace(setting, superseded_by=superseder(task, contests[task.id]))
            control(task, request, setting)
        except Refused as refusal:
            verdict.refusals[task.id] = str(refusal)
            continue
        verdict.accepted.add(task.id)
        if task.unsaved:
            verdict.amendments.append(amendment_of(before, task))
        if before.task.status.ended and not task.status.ended:
            reopen(plan, record.tally, request)
    return verdict


def amend(
    ledger: Ledger,
    record: PlanRecord,
    task_ids: Sequence[str],
    request: Request,
    wanted: Wanted,
    progress: Scan | Batch | None = None,
) -> Verdict:
    """Judges the Tasks and saves the result.

    A Task that has changed meanwhile is read and judged again. Raises Outdated if the plan has changed.
    """
    total = Verdict()
    while True:
        verdict = judge(ledger, record, task_ids, request, wanted)
        changed_meanwhile = (
            ledger.plans.amend(record, verdict.amendments, progress)
            if verdict.amendments or progress
            else set()
        )
        verdict.accepted -= changed_meanwhile
        total.add(verdict)
        if not changed_meanwhile:
            return total
        task_ids = sorted(changed_meanwhile)


def superseder(task: Task, contest: Contest) -> str | None:
    """Returns the id of a later plan whose changes a retry of the Task would overwrite, if there is one.

    This goes by what the Task has done so far. Its worker checks again, with the steps that are left.
    """
    barring = (
        other
        for other in contest.others
        if other.task_id == task.superseded_by or bars_retry(other, contest.own)
    )
    return next((plan_id_of(other.task_id) for other in barring), None)


def amendment_of(before: TaskRecord, task: Task) -> Amendment:
    return Amendment(task, before, _queue_state(before, task))


def _queue_state(before: TaskRecord, task: Task) -> QueueState | None:
    """Returns the queue state that the amended Task moves to, or None if it stays where it is."""
    if before.busy:
        return None
    if task.watched and task.stopping and before.queue_state is QueueState.WAITING:
        return QueueState.READY  # So that a worker recalls the step's Celery task at once.
    if task.held:
        return QueueState.HELD
    if task.status is before.task.status:
        return None
    return QueueState.ENDED if task.status.ended else QueueState.READY
