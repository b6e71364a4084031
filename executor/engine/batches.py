"""Actions on many Tasks.

One write stores the whole action as batches, so the workers finish it if its caller dies.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from executor.domain.errors import Refused
from executor.domain.plan.control import allow_for_tasks, reopen
from executor.domain.request import Action, Request
from executor.domain.task import position_of, task_id
from executor.engine.amend import Verdict, Wanted, amend, judge
from executor.engine.selection import Selection
from executor.ledger.errors import Outdated
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import Batch, PlanRecord
from executor.ledger.scan import CHUNK
from executor.ledger.task_record import Amendment, TaskRecord


class PendingAction:
    """An action that has been judged, but has changed nothing yet. Call `store`, then `carry_out`."""

    def __init__(
        self, ledger: Ledger, selection: Selection, request: Request, wanted: Wanted = lambda _: True
    ) -> None:
        self._ledger, self._plan_id, self._request = ledger, selection.plan_id, request
        self.verdict, self._batches, self._reopens = Verdict(), list[Batch](), False
        # A retry or a drop is meant for the Tasks as they are now. Its batches record their versions, so that
        # it cannot apply to a later failure.
        pinned = request.action in (Action.RETRY, Action.DROP)
        record = plan_for_tasks(ledger, selection.plan_id, request.action)
        for positions in _chunks(selection.positions):
            if self._batches and not (pinned or selection.named):
                # One Task has accepted the action, so it will be stored. Reading the rest of the wave would
                # only delay that.
                self._batches.append(Batch(request, positions))
                continue
            verdict = judge(
                ledger,
                record,
                [task_id(selection.plan_id, position) for position in positions],
                request,
                wanted,
            )
            self.verdict.add(verdict)
            self._reopens |= any(amendment.restarts for amendment in verdict.amendments)
            if verdict.amendments:
                self._batches.append(
                    _pinned(request, verdict.amendments) if pinned else Batch(request, positions)
                )

    def store(self) -> None:
        while self._batches:
            record = plan_for_tasks(self._ledger, self._plan_id, self._request.action)
            if self._reopens:
                reopen(record.plan, record.tally, self._request)
            with suppress(Outdated):
                self._ledger.plans.enqueue(record, self._batches)
                return

    def carry_out(self) -> None:
        """Returns once the action has reached every Task. Workers may carry out some of its batches."""
        while self._batches and (record := self._ledger.plans.get(self._plan_id)).batch:
            with suppress(Outdated):
                late = carry_out(self._ledger, record, record.batch)
                if record.batch.request == self._request:
                    self.verdict.accepted -= late.refusals.keys()
                    self.verdict.refusals |= late.refusals


def carry_out(ledger: Ledger, record: PlanRecord, batch: Batch) -> Verdict:
    """Applies one batch. Raises Outdated if the plan has changed, or another process has applied it."""

    def wanted(stored: TaskRecord) -> bool:
        allow_for_tasks(record.plan, record.tally, batch.request.action)
        if batch.versions is None or not stored.task.status.ended:
            return True
        if batch.versions.get(position_of(stored.task.id)) != stored.task.version:
            raise Refused(f"Tenant {stored.task.tenant_id} has become {stored.task.status} meanwhile.")
        return True

    task_ids = [task_id(record.plan.id, at) for at in batch.positions]
    return amend(ledger, record, task_ids, batch.request, wanted, batch)


def plan_for_tasks(ledger: Ledger, plan_id: str, action: Action) -> PlanRecord:
    """Reads the plan. Raises Refused if its state does not allow the action on its Tasks."""
    record = ledger.plans.get(plan_id)
    allow_for_tasks(record.plan, record.tally, action)
    return record


def _pinned(request: Request, amendments: Sequence[Amendment]) -> Batch:
    tasks = [amendment.before.task for amendment in amendments]
    versions = {position_of(task.id): task.version for task in tasks if task.status.ended}
    return Batch(request, [position_of(task.id) for task in tasks], versions)


def _chunks(positions: Sequence[int]) -> Iterator[list[int]]:
    return (list(positions[start : start + CHUNK]) for start in range(0, len(positions), CHUNK))
