"""The actions that people take on plans and Tasks.

Each is stored before it returns, and is safe to repeat.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from pydantic import ValidationError

from executor.domain.errors import BadInput, Refused
from executor.domain.events import Millis
from executor.domain.hook import Hook
from executor.domain.model import explain
from executor.domain.plan import control as plans
from executor.domain.plan import hooks
from executor.domain.plan.hook_state import RunState
from executor.domain.request import POLICY, Action, Request, check_reason
from executor.domain.spec import Update
from executor.domain.states import TaskStatus
from executor.domain.task import plan_id_of, position_of
from executor.engine.advance import follow_up
from executor.engine.amend import Verdict, Wanted, amend, judge
from executor.engine.batches import PendingAction, plan_for_tasks
from executor.engine.engine import Engine
from executor.engine.selection import Selection, find_wave
from executor.ledger.admission import StageMessage
from executor.ledger.errors import Outdated
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.ledger.scan import CHUNK
from executor.ledger.task_record import TaskRecord

# How long the caller itself applies a cancel or rollback to the Tasks. The workers do the rest.
_HELP_SECONDS = 0.4


def ask(engine: Engine, action: Action, by: str, reason: str | None = None, **flags: bool) -> Request:
    """Builds a request, with the time from Redis's clock."""
    return Request(
        action, by, engine.plans.now(), check_reason(reason), **{name: bool(on) for name, on in flags.items()}
    )


def act(engine: Engine, selection: Selection, request: Request) -> list[str]:
    """Applies the request to the selected plan or Tasks.

    Returns a warning for each Task that was left out.
    """
    if request.action is Action.ROLLBACK and not request.force:
        _refuse_past_irreversible_after(engine, selection.plan_id)
    if selection.named:
        warnings = _on_all_or_none(engine, selection, request)
    elif request.action is Action.RETRY:
        warnings = _retry_in_bulk(engine, selection, request)
    elif selection.whole:
        is_rollback = request.action is Action.ROLLBACK
        warnings = dropped_undo_warnings(engine.plans.get(selection.plan_id)) if is_rollback else []
        on_plan(engine, selection.plan_id, lambda record: plans.control(record.plan, record.tally, request))
    else:
        warnings = []
        _on_those_that_allow_it(engine, selection, request)
    follow_up(engine, selection.plan_id, _HELP_SECONDS)
    return warnings


def allowed_for_task(engine: Engine, task_id: str) -> list[Action]:
    """Returns the actions that would change the Task now."""
    allowed = []
    for action in (Action.PAUSE, Action.RESUME, Action.CANCEL, Action.RETRY, Action.ROLLBACK):
        with suppress(Refused):
            record = plan_for_tasks(engine, plan_id_of(task_id), action)
            # A retry counts as allowed even if it needs `force` or `from_start`.
            flags = dict.fromkeys(("force", "from_start"), action is Action.RETRY)
            request = ask(engine, action, POLICY, None, **flags)
            if judge(engine, record, [task_id], request, lambda _: True).amendments:
                allowed.append(action)
    return allowed


def approve(engine: Engine, plan_id: str, request: Request, wave: str | None) -> None:
    index = None if wave is None else find_wave(engine.plans.get(plan_id).plan, wave)
    on_plan(engine, plan_id, lambda record: plans.approve(record.plan, record.tally, request, index))
    follow_up(engine, plan_id)


def check_settings(given: Mapping[str, object]) -> dict[str, object]:
    """Returns the values of an update, without those that are None."""
    try:
        asked = {name: value for name, value in given.items() if value is not None}
        return Update.model_validate(asked).model_dump(exclude_unset=True)
    except ValidationError as invalid:
        raise BadInput("; ".join(f"{path[0]} {message}" for path, message in explain(invalid))) from None


def update(engine: Engine, plan_id: str, request: Request, given: Mapping[str, object]) -> None:
    if not (values := check_settings(given)):
        raise BadInput(f"Give one or more of {', '.join(Update.model_fields)}.")

    def change(record: PlanRecord) -> None:
        plans.update(record.plan, record.tally, request, settings_to_save(record, values))

    on_plan(engine, plan_id, change)
    if "priority" in values:
        engine.plans.rerank(plan_id)
    follow_up(engine, plan_id, _HELP_SECONDS)


def settings_to_save(record: PlanRecord, values: Mapping[str, object]) -> dict[str, object]:
    """An override is for the freezes that the person could know of. A later freeze stops the plan again."""
    if "override_freeze" not in values or not record.closures.freezes:
        return dict(values)
    ids = [*record.plan.overridden_freezes, *(freeze.id for freeze in record.closures.freezes)]
    return {**values, "overridden_freezes": ids}


def retry_failed_by(engine: Engine, selection: Selection, request: Request, time: Millis) -> None:
    """Retries the Tasks and hooks that had failed by `time`, so that a repeat retries none of them twice."""
    verdict = _on_tasks(
        engine, selection, request, lambda record: record.task.to_retry and record.task.updated_at <= time
    )
    if verdict.refusals and not verdict.accepted:
        raise verdict.refusal()

    def retry_hooks(record: PlanRecord) -> None:
        if all(task.updated_at <= time for task in record.tally.hooks.values()):
            plans.retry_hooks(record.plan, record.tally, request)

    on_plan(engine, selection.plan_id, retry_hooks)


def revoke(engine: Engine, stage_message: StageMessage, request: Request) -> None:
    """Cancels the Task of a stage that Celery was told to revoke.

    Every worker hears of a revoke, and some hear late. A revoke of an earlier run is therefore refused.
    """
    selection = Selection(stage_message.plan_id, [position_of(stage_message.task_id)], named=True)

    def applies(record: TaskRecord) -> bool:
        return stage_message.epoch > record.outdated_epoch or record.task.status is TaskStatus.CANCELLED

    verdict = _on_tasks(engine, selection, request, applies)
    if verdict.accepted:
        return
    if verdict.refusals:
        raise verdict.refusal()
    raise Refused("That stage belongs to an earlier run of the Task, so nothing was cancelled.")


def is_past_irreversible_after(ledger: Ledger, record: PlanRecord) -> bool:
    """Such an `after` may have removed what the tenants would go back to."""
    after = record.tally.hooks.get(Hook.AFTER)
    has_begun = after and (after.tried or after.progress) and not after.undo
    return bool(has_begun and (spec := ledger.plans.definition(record.plan.id).after) and spec.irreversible)


def _refuse_past_irreversible_after(engine: Engine, plan_id: str) -> None:
    if is_past_irreversible_after(engine, engine.plans.get(plan_id)):
        raise Refused(
            f"The `after` of plan {plan_id} is irreversible, and has begun. "
            "Allowed: rollback --force, to undo the tenants all the same."
        )


def dropped_undo_warnings(record: PlanRecord) -> list[str]:
    """Says what the rollback of the whole plan leaves out."""
    if record.tally.dropped and record.counts[TaskStatus.ROLLBACK_FAILED]:
        return ["A tenant whose failed undo was dropped is left out. To undo it, name it with --tenant."]
    return []


def on_plan(engine: Engine, plan_id: str, decide: Callable[[PlanRecord], None]) -> None:
    """Lets `decide` change the plan, and saves it. Starts again if the plan has changed meanwhile."""
    while True:
        record = engine.plans.get(plan_id)
        decide(record)
        with suppress(Outdated):
            if record.plan.unsaved:
                engine.plans.save(record.plan)
            return


def _on_all_or_none(engine: Engine, selection: Selection, request: Request) -> list[str]:
    """Applies the request to Tasks that a person named. If one of them refuses it, none changes."""
    pending = PendingAction(engine, selection, request)
    if pending.verdict.refusals:
        raise pending.verdict.refusal()
    pending.store()
    pending.carry_out()
    return pending.verdict.left_out


def _on_those_that_allow_it(engine: Engine, selection: Selection, request: Request) -> None:
    request = replace(request, in_bulk=request.action is Action.ROLLBACK)
    _apply_if_any_accepts(PendingAction(engine, selection, request))


def _retry_in_bulk(engine: Engine, selection: Selection, request: Request) -> list[str]:
    record = engine.plans.get(selection.plan_id)
    wanted = wanted_in_bulk_retry(record, selection)
    pending = PendingAction(engine, selection, replace(request, in_bulk=True), wanted)
    if covers_hooks(record, selection):
        # The tenants' retry is stored first. Otherwise the plan could end again before it reaches them.
        pending.store()
        in_bulk = replace(request, in_bulk=True)
        on_plan(engine, selection.plan_id, lambda now: plans.retry_hooks(now.plan, now.tally, in_bulk))
        pending.carry_out()
    elif not _apply_if_any_accepts(pending) and not _is_retrying_hooks(record):
        where = "" if selection.whole else " in that wave"
        detail = f" and has no failed tenant to retry{where} (name a cancelled or dropped one with --tenant)"
        if record.plan.rolled_back:
            detail = f", can never go forward again, and has no failed undo to retry{where}"
        plans.refuse(record.plan, record.tally, request.action, detail)
    return pending.verdict.left_out


def wanted_in_bulk_retry(record: PlanRecord, selection: Selection) -> Wanted:
    if record.plan.rolled_back:
        return _undo_to_retry
    return partial(_wanted_for_retry, by_wave=not selection.whole)


def covers_hooks(record: PlanRecord, selection: Selection) -> bool:
    """A retry of the whole plan covers its failed hooks. That of a wave covers only the wave's gates."""
    plan = record.plan
    if selection.whole:
        return hooks.failure_to_retry(plan, record.tally)
    return selection.wave == plan.opened - 1 and plan.watch is RunState.FAILED and not plan.rolled_back


def _is_retrying_hooks(record: PlanRecord) -> bool:
    """Tells whether a retry has just reached the hooks, so that its repeat must succeed."""
    plan = record.plan
    if plan.hooks.retry is None or plan.status.ended:
        return False
    return hooks.are_at_work(record.tally) or any(run.state is RunState.DUE for run in plan.hooks.runs)


def _apply_if_any_accepts(pending: PendingAction) -> bool:
    """Returns False if the action is meant for no Task. Raises Refused if all that it is meant for refuse."""
    if pending.verdict.accepted:
        pending.store()
        pending.carry_out()
        return True
    if pending.verdict.refusals:
        raise pending.verdict.refusal()
    return False


def _wanted_for_retry(record: TaskRecord, *, by_wave: bool) -> bool:
    """Tells whether a bulk retry covers the Task. One that was just retried counts, so a repeat succeeds."""
    task = record.task
    if not task.status.ended:
        return task.undo is not None or task.retry is not None
    if task.to_retry or task.superseded_by or (by_wave and task.undone_with_wave and not task.dropped):
        return True
    if task.status is TaskStatus.ROLLED_BACK and task.counted:
        options = "--tenant or --wave" if task.undone_with_wave else "--tenant"
        raise Refused(f"Tenant {task.tenant_id} was rolled back by a person. Allowed: retry with {options}.")
    return False


def _undo_to_retry(record: TaskRecord) -> bool:
    """Tells whether the retry of a rolled-back plan covers the Task: its undo has failed or is running."""
    return record.task.undo is not None and (record.task.dead or not record.task.status.ended)


def _on_tasks(engine: Engine, selection: Selection, request: Request, wanted: Wanted) -> Verdict:
    """Applies the request without storing a batch first.

    This is for a worker. If the worker dies half-way, its own request is delivered again.
    """
    total, remaining = Verdict(), selection.task_ids
    chunk = list(islice(remaining, CHUNK))
    while chunk:
        with suppress(Outdated):
            record = plan_for_tasks(engine, selection.plan_id, request.action)
            total.add(amend(engine, record, chunk, request, wanted))
            chunk = list(islice(remaining, CHUNK))
    return total
