"""Dead letters are the Tasks that failed, or failed to roll back, and that nobody has dealt with yet."""

from collections.abc import Iterable, Iterator, Sequence

from executor.domain.errors import NotFound, Refused
from executor.domain.request import Action, Request
from executor.domain.task import plan_id_of, position_of
from executor.engine.advance import follow_up
from executor.engine.amend import Verdict
from executor.engine.batches import PendingAction
from executor.engine.engine import Engine
from executor.engine.selection import Selection, find_task
from executor.ledger.dead_letters import read_dead
from executor.ledger.task_record import TaskRecord

# Up to this many references are cheaper to look up one by one.
_FEW = 200


def choose(
    engine: Engine, ids: Sequence[str], plan: str | None, code: str | None, stage: str | None = None
) -> list[TaskRecord]:
    """Returns the dead letters that match every filter. A Task in `ids` counts even if it is not one."""
    plan_id = None if plan is None else engine.plans.find(plan)
    task_ids: Iterable[str] = (
        dict.fromkeys(_task_ids(engine, ids))
        if ids
        else (
            brief.id for brief in read_dead(engine.tasks.connection, plan_id) if brief.has_cause(code, stage)
        )
    )
    chosen = [
        record
        for record in engine.tasks.read(task_ids)
        if plan_id in (None, record.task.plan_id)
        and _has_code(record, code)
        and stage in (None, _stage(record))
    ]
    return sorted(
        chosen,
        key=lambda record: (_code(record), record.task.plan_id, _stage(record), position_of(record.task.id)),
    )


def act_on(engine: Engine, records: Iterable[TaskRecord], request: Request, *, named: bool) -> Verdict:
    """Retries or drops the Tasks, and leaves out those that refuse.

    A drop of `named` Tasks is stricter: if one of them refuses, none is dropped.
    """
    selections, total = by_plan(record.task.id for record in records), Verdict()
    wanted = _redrivable if request.action is Action.RETRY else lambda _: True
    pending_actions = []
    for selection in selections:
        try:
            pending_actions.append(PendingAction(engine, selection, request, wanted))
        except Refused as refusal:
            total.refusals[selection.plan_id] = str(refusal)
    if named and request.action is Action.DROP:
        for pending in pending_actions:
            if pending.verdict.refusals:
                raise pending.verdict.refusal()
    for pending in pending_actions:
        pending.store()
    for pending in pending_actions:
        pending.carry_out()
        total.add(pending.verdict)
    for selection in selections:
        follow_up(engine, selection.plan_id)
    if total.refusals and not total.accepted:
        raise total.refusal()
    return total


def _redrivable(record: TaskRecord) -> bool:
    """Accepts a Task that has not ended, too. It may just have been redriven, and a repeat must succeed."""
    task = record.task
    if task.status.ended and not task.dead:
        state = f"{task.status}, and dropped" if task.dropped else task.status
        raise Refused(
            f"Tenant {task.tenant_id} is {state}, so it is not a dead letter. Allowed: retry --tenant."
        )
    return True


def by_plan(task_ids: Iterable[str]) -> list[Selection]:
    positions: dict[str, list[int]] = {}
    for task_id in task_ids:
        positions.setdefault(plan_id_of(task_id), []).append(position_of(task_id))
    return [Selection(plan_id, sorted(in_plan), named=True) for plan_id, in_plan in sorted(positions.items())]


def _task_ids(engine: Engine, references: Sequence[str]) -> Iterator[str]:
    # Looking up a reference reads its plan. The id of a listed dead letter needs no look-up.
    listed = {brief.id for brief in read_dead(engine.tasks.connection, None)} if references[_FEW:] else set()
    for reference in references:
        if reference in listed:
            yield reference
        elif found := find_task(engine, reference):
            yield next(found.task_ids)
        else:
            raise NotFound(f"There is no dead letter {reference!r}.")


def _stage(record: TaskRecord) -> str:
    failure = record.task.latest_failure
    return failure.stage if failure else ""


def _has_code(record: TaskRecord, code: str | None) -> bool:
    return code is None or _code(record) == code.upper()


def _code(record: TaskRecord) -> str:
    failure = record.task.latest_failure
    return failure.code if failure else ""
