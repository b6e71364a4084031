"""Tries an action out, by applying its own rules to a copy of the plan."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from executor.domain.events import Millis
from executor.domain.plan import Plan, Tally
from executor.domain.plan import control as plans
from executor.domain.plan.tally import counters_of
from executor.domain.request import Action, Request
from executor.domain.states import TaskStatus
from executor.domain.superseding import bars_undo
from executor.domain.task import Task, plan_id_of, task_id
from executor.engine import actions
from executor.engine.amend import Verdict, Wanted, judge, superseder
from executor.engine.selection import Selection
from executor.ledger.connection import chunks
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.ledger.task_record import Amendment, Brief

_IN_A_STAGE = (TaskStatus.RUNNING, TaskStatus.VALIDATING)


@dataclass
class Trial:
    """An action as it is tried out. Nothing of it is saved."""

    ledger: Ledger
    selection: Selection
    request: Request
    # The plan as it is stored, and with the action applied.
    before: PlanRecord
    plan: Plan
    # The plan's counters once the action has succeeded for every tenant that it acts on.
    counters: Counter[str]
    applies: bool = False
    # These mean the same as in Consequences.
    tenants: int = 0
    undoing: int = 0
    from_start: int = 0
    cancelled: int = 0
    expired: int = 0
    irreversible: int = 0
    left_out: list[str] = field(default_factory=list)
    # The tenants that a later plan has changed, by its id and whether they would be undone.
    later: dict[tuple[str, bool], list[str]] = field(default_factory=dict)
    # The tenants that a retry would take with `force` and `from_start`.
    retriable: int = 0
    # The tenants that are being undone already. A rollback takes up each whose undo fails in the meantime.
    being_undone: int = 0
    # The Tasks that a drop takes.
    dropped: list[Task] = field(default_factory=list)
    # When the latest of the failures or pauses that the action answers came about.
    answers: Millis = 0

    def briefs(self) -> Iterator[Brief]:
        return self.ledger.tasks.briefs(self.plan.id, self.selection.positions)

    def id_of(self, brief: Brief) -> str:
        return task_id(self.plan.id, brief.position)


def try_out(
    ledger: Ledger,
    selection: Selection,
    request: Request,
    settings: Mapping[str, object],
    *,
    all_or_none: bool,
) -> Trial:
    """Raises Refused if no flag would make the action allowed."""
    record = ledger.plans.get(selection.plan_id)
    trial = Trial(ledger, selection, request, record, record.plan.copy(), Counter(record.tally.counters))
    action = request.action
    if selection.whole and action is not Action.RETRY:
        _try_on_plan(trial, settings)
    else:
        plans.allow_for_tasks(record.plan, record.tally, action)
    if action is Action.ROLLBACK:
        _try_rollback(trial)
    elif action is Action.RETRY:
        _try_retry(trial, all_or_none)
    elif selection.named:
        _try_on_named(trial, all_or_none)
    elif selection.wave is not None:
        _try_on_wave(trial, selection.wave)
    return trial


def _try_on_plan(trial: Trial, settings: Mapping[str, object]) -> None:
    plan, tally, request = trial.plan, trial.before.tally, trial.request
    touched = plans.touches(plan, tally).get(request.action, 0)
    if request.action is Action.APPROVE:
        plans.approve(plan, tally, replace(request, reason="a trial"), None)
    elif request.action is Action.UPDATE:
        plans.update(plan, tally, request, actions.settings_to_save(trial.before, settings))
    else:
        plans.control(plan, tally, request)
    trial.applies = bool(plan.unsaved) or request.action is Action.UPDATE
    if request.action is Action.RESUME and (pause := trial.before.plan.pause):
        trial.tenants, trial.answers = touched - trial.before.counts[TaskStatus.PENDING], pause.at
    elif request.action is Action.CANCEL:
        trial.tenants = count_going(tally, plan.all_waves)
    elif request.action is not Action.ROLLBACK:
        trial.tenants = touched


def _try_on_wave(trial: Trial, wave: int) -> None:
    """Goes by the plan's counters, so that stopping a large wave does not wait for its Tasks to be read."""
    tally, action = trial.before.tally, trial.request.action
    going, held = count_going(tally, [wave]), tally.held([wave])
    trial.tenants = {Action.PAUSE: going - held, Action.RESUME: held}.get(action, going)
    trial.applies = trial.tenants > 0
    if action is Action.CANCEL:
        for status, number in tally.counts([wave]).items():
            if not (status.ended or status is TaskStatus.ROLLING_BACK):
                trial.counters.update({f"{status}:{wave}": -number, f"{TaskStatus.CANCELLED}:{wave}": number})
    trial.counters[f"held:{wave}"] = going if action is Action.PAUSE else 0
    if action is Action.RESUME:
        # A running Task may have been asked to pause, which the counters do not show.
        trial.applies |= any(tally.counts([wave])[status] for status in _IN_A_STAGE)
        first = next((brief for brief in trial.briefs() if brief.held), None) if held else None
        for stored in trial.ledger.tasks.read([trial.id_of(first)] if first else []):
            trial.answers = stored.task.request.at if stored.task.request else 0


def _try_on_named(trial: Trial, all_or_none: bool) -> None:
    verdict = _judge(trial, trial.plan, list(trial.selection.task_ids), trial.request, lambda _: True)
    _check_refusals(trial, verdict, all_or_none, has_work=bool(verdict.amendments))
    trial.tenants, trial.applies = len(verdict.amendments), bool(verdict.amendments)
    for amendment in verdict.amendments:
        task, before = amendment.task, amendment.before.task
        if trial.request.action is Action.RESUME and before.request:
            trial.answers = max(trial.answers, before.request.at)
            task = replace(task, status=TaskStatus.RESUMING)
        elif trial.request.action is Action.DROP:
            trial.answers = max(trial.answers, before.updated_at)
            trial.dropped.append(before)
        _recount(trial, before, task)


def _try_retry(trial: Trial, all_or_none: bool) -> None:
    selection, record = trial.selection, trial.before
    request = replace(trial.request, in_bulk=not selection.named)
    wanted: Wanted = (lambda _: True) if selection.named else actions.wanted_in_bulk_retry(record, selection)
    ids = [
        trial.id_of(brief)
        for brief in trial.briefs()
        if selection.named or (brief.status.ended and brief.status is not TaskStatus.COMPLETED)
    ]
    verdict = _judge(trial, trial.plan, ids, request, wanted)
    with_flags = replace(request, force=True, from_start=True)
    need_flags = _judge(trial, record.plan.copy(), list(verdict.refusals), with_flags, wanted).amendments
    for amendment in need_flags:
        verdict.refusals.pop(amendment.task.id)
    covers_hooks = not selection.named and actions.covers_hooks(record, selection)
    trial.applies = bool(verdict.amendments or need_flags or covers_hooks)
    _check_refusals(trial, verdict, all_or_none, has_work=trial.applies)
    if covers_hooks:
        plans.retry_hooks(trial.plan, record.tally, request)
    _note_retries(trial, verdict.amendments, need_flags)


def _note_retries(trial: Trial, retried: Sequence[Amendment], need_flags: Sequence[Amendment]) -> None:
    failed = [amendment.before.task for amendment in (*retried, *need_flags)]
    trial.tenants, trial.retriable = len(retried), len(failed)
    hooks = [task for task in trial.before.tally.hooks.values() if task.status.failed]
    trial.answers = max((task.updated_at for task in (*failed, *hooks) if task.status.ended), default=0)
    # A Task that goes forward without `force` has been checked against later plans already.
    unchecked = [change for change in retried if trial.request.force or change.task.undo]
    superseded = _note_later_changes(trial, [change.before.task for change in (*unchecked, *need_flags)])
    trial.expired = sum(
        trial.request.force or amendment.task.id not in superseded for amendment in need_flags
    )
    for amendment in retried:
        task, before = amendment.task, amendment.before.task
        trial.undoing += task.undo is not None
        trial.from_start += task.undo is None and bool(before.undo or trial.request.from_start)
        if not task.undo:  # The retry is taken to succeed. The Task is a copy, so it can be changed.
            task.status, task.counted = TaskStatus.RUNNING, False
        _recount(trial, before, task)


def _note_later_changes(trial: Trial, tasks: Sequence[Task]) -> set[str]:
    """Notes the tenants whose retry a later plan bars, and returns the ids of their Tasks."""
    stuck = {task.id: task.tenant_id for task in tasks if task.status is TaskStatus.ROLLBACK_FAILED}
    barred = _note_barred_undos(trial, stuck)
    forward = {task.id: task for task in tasks if task.id not in stuck}
    for id, contest in trial.ledger.tasks.contests(list(forward)).items():
        if later := superseder(forward[id], contest):
            trial.later.setdefault((later, False), []).append(forward[id].tenant_id)
            barred.add(id)
    return barred


def _note_barred_undos(trial: Trial, tenants: Mapping[str, str]) -> set[str]:
    """`tenants` maps Tasks' ids to their tenants. Returns the ids of those whose undo a later plan bars."""
    barred = set()
    for ids in chunks(tenants):
        for id, contest in trial.ledger.tasks.contests(ids).items():
            if later := next((other for other in contest.others if bars_undo(other, contest.own)), None):
                trial.later.setdefault((plan_id_of(later.task_id), True), []).append(tenants[id])
                barred.add(id)
    return barred


def _try_rollback(trial: Trial) -> None:
    whole, to_undo, reopens = trial.selection.whole, dict[str, str](), False
    for brief in trial.briefs():
        # The rollback of a whole plan skips a failed undo that has been dropped.
        is_stuck = "stuck" in brief.counters if whole else brief.status is TaskStatus.ROLLBACK_FAILED
        is_forced = brief.status is TaskStatus.ROLLING_BACK and trial.request.force
        if "to_undo" in brief.counters or is_stuck or is_forced:
            to_undo[trial.id_of(brief)] = brief.tenant
        elif brief.status is TaskStatus.ROLLING_BACK:
            trial.being_undone += 1
        elif not brief.status.ended:
            trial.cancelled += 1
        # A tenant that has failed still counts against the budget once it is undone.
        trial.counters.subtract(name for name in brief.counters if not name.startswith("failed"))
        trial.counters[f"{TaskStatus.ROLLED_BACK}:{brief.wave}"] += 1
        reopens |= brief.status in (TaskStatus.COMPLETED, TaskStatus.FAILED)
        reopens |= brief.status.ended and trial.id_of(brief) in to_undo
    trial.tenants = len(to_undo)
    if whole:
        trial.left_out = actions.dropped_undo_warnings(trial.before)
    else:
        trial.applies = bool(to_undo or trial.cancelled or reopens)
        if reopens:
            plans.reopen(trial.plan, trial.before.tally, trial.request)
    stages = trial.ledger.plans.definition(trial.plan.id).stages
    if irreversible := {at for at, stage in enumerate(stages) if stage.irreversible}:
        for stored in trial.ledger.tasks.read(list(to_undo)):
            if irreversible.intersection(stored.task.tried):
                trial.irreversible += 1
                del to_undo[stored.task.id]
    _note_barred_undos(trial, to_undo)


def _judge(trial: Trial, plan: Plan, ids: Sequence[str], request: Request, wanted: Wanted) -> Verdict:
    return judge(trial.ledger, replace(trial.before, plan=plan), ids, request, wanted)


def _check_refusals(trial: Trial, verdict: Verdict, all_or_none: bool, *, has_work: bool) -> None:
    if verdict.refusals and (all_or_none or not has_work):
        raise verdict.refusal()
    trial.left_out = verdict.left_out


def _recount(trial: Trial, before: Task, after: Task) -> None:
    trial.counters.subtract(counters_of(before))
    trial.counters.update(counters_of(after))


def count_going(tally: Tally, waves: Sequence[int]) -> int:
    """Counts the unfinished Tasks that are not being undone."""
    return tally.unended(waves) - tally.counts(waves)[TaskStatus.ROLLING_BACK]
