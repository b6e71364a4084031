"""Decides whether a claimed Task may run its next work unit.

The checks run in the order of CHECKS, at the end of this file, and that order is the specification.
A check returns None to go on. Otherwise it has released the Task, and returns the stage's result.
"""

import random
from collections.abc import Callable

from executor.domain import limits
from executor.domain.failure import SUPERSEDED, Failure, FailureType
from executor.domain.hook import FROZEN, RESUME, Hook
from executor.domain.outcomes import Fault
from executor.domain.request import POLICY, Action, Request
from executor.domain.spec import OnConflict
from executor.domain.states import TaskStatus
from executor.domain.task import plan_id_of
from executor.domain.task.control import Setting, control
from executor.domain.values import snake_keys
from executor.engine.runner.claimed_stage import ClaimedStage
from executor.engine.runner.later_plans import changed_by
from executor.engine.runner.release import release
from executor.engine.runner.result import StageOutcome, StageResult
from executor.engine.runner.undo import irreversible, plan_next_part
from executor.engine.runner.versions import skip_if_caught_up, wait_for_required_versions
from executor.engine.runner.work_units import next_unit, spec_of
from executor.ledger.claims import Claim, Gate
from executor.ledger.queue_state import QueueState
from executor.steps.context import LeasedTask
from executor.templates.secrets import secrets_in

Check = Callable[[ClaimedStage], StageResult | None]

_PASS_OVER_SECONDS = (0.5, 2.5)


def run_checks(stage: ClaimedStage) -> StageResult | None:
    """Returns the result of the first check that stops the stage, or None if its steps may run."""
    for check in CHECKS:
        if (result := check(stage)) is not None:
            return result
    return None


def doubt_lost_step(stage: ClaimedStage) -> None:
    """Records that the step of a lost worker may still take effect.

    That worker may only be frozen, and what a dead one sent may still be on its way. This comes first,
    because any commit clears `newly_lost`, and a stop request would end the Task without the doubt.
    """
    task, types = stage.task, stage.types
    if not stage.claim.newly_lost or not task.progress:
        return
    if (unit := next_unit(stage.definition, task, types)) is None:
        return
    spec = spec_of(unit.steps[task.progress.step])
    if (cls := types.find(spec["type"])) is None:
        task.unsettle(spec["type"], stage.leased.now())
    elif cls.acts_late(snake_keys(spec)):
        watched = task.idempotency_key if cls.can_recall else None
        task.unsettle(types.describe(spec), stage.leased.now(), watched=watched)


def obey_stop_request(stage: ClaimedStage) -> StageResult | None:
    """Carries out a pause, cancel or rollback that need not wait for the stage to end.

    This is the first exit, because any worker can stop a Task: that needs no lock, step type or secret.
    A Task with dispatched work goes on to `recall_dispatched_work`.
    """
    task = stage.task
    if task.request and not task.watched and (task.must_stop or not task.progress):
        return release_to_obey(stage.leased)
    return None


def requeue_if_tenant_taken(stage: ClaimedStage) -> StageResult | None:
    """Requeues or skips a Task that lacks its tenant's lock, and has lost nothing by that.

    That is a Task that has not begun, is in its preflight, or is being undone. This comes before
    everything that reads the tenant's changes or plans an undo, because those need the lock.
    """
    claim, leased, task = stage.claim, stage.leased, stage.task
    if claim.locked or (task.begun and task.status is not TaskStatus.VALIDATING):
        return None
    now = leased.now()
    if task.fresh and stage.definition.on_conflict is OnConflict.SKIP and claim.gate is not Gate.ASLEEP:
        why = f"{_rival(claim)} held the tenant"
        control(task, Request(Action.CANCEL, POLICY, now, f"skipped: {why}", terminate=True), Setting(now))
        return release(leased, StageResult(StageOutcome.CANCELLED, why), QueueState.ENDED)
    if not task.undo:
        task.interrupt(now)
        task.stand_by(now)
    requeued = StageResult(StageOutcome.REQUEUED, f"{_rival(claim)} holds the tenant")
    return release(leased, requeued, QueueState.READY)


def pass_over_undo_without_types(stage: ClaimedStage) -> StageResult | None:
    """Leaves an undo to a worker that has the plan's step types.

    An undo needs them earlier than a stage does, because planning it asks each type for its effect.
    """
    return pass_over_without_types(stage) if stage.task.undo else None


def refuse_unsafe_undo(stage: ClaimedStage) -> StageResult | None:
    """Fails an undo that would cross an irreversible stage, or go over a later plan's change.

    This comes before a part is planned, so that a refused undo starts nothing. An irreversible stage is
    reported first, because `--force` cannot get past it.
    """
    task = stage.task
    if not task.undo:
        return None
    failure = irreversible(task, stage.definition)
    if not failure and (later := stage.later_plans.barring_undo(task)):
        failure = Failure(FailureType.ROLLBACK, SUPERSEDED, changed_by(later), "rollback")
    return _fail(stage.leased, failure) if failure else None


def plan_undo_part(stage: ClaimedStage) -> None:
    """Plans the undo's next part, unless one is planned.

    This comes before the work unit is chosen, because the part is that unit. With no part left, the
    Task ends here.
    """
    task = stage.task
    if task.undo and not task.undo.part:
        plan_next_part(task, stage.definition, stage.types, stage.leased.now())


def choose_work_unit(stage: ClaimedStage) -> StageResult | None:
    """Chooses the work unit, or releases a Task that has none left.

    The checks below need the unit: they name it in a failure, or recall its step.
    """
    task = stage.task
    if task.status.ended or (unit := next_unit(stage.definition, task, stage.types)) is None:
        completed = StageResult(StageOutcome.COMPLETED, "nothing to restore")
        return release(stage.leased, completed, QueueState.ENDED)
    stage.choose(unit)
    return None


def fail_if_lock_lost(stage: ClaimedStage) -> StageResult | None:
    """Fails a Task that had begun, and whose tenant another plan has taken since.

    This comes before the checks that wait, because the Task's checkpoint no longer describes the tenant.
    Every check below can rely on the lock.
    """
    if stage.claim.locked:
        return None
    message = f"the tenant's lock expired, and {_rival(stage.claim)} took the tenant"
    return stage.run.fail(Fault(message, code="LOCK_LOST", type=FailureType.INFRASTRUCTURE))


def count_lost_worker(stage: ClaimedStage) -> StageResult | None:
    """Records a lost worker, and fails a stage that has lost too many in a row.

    This comes before the checks that requeue or wait, because their commit clears `newly_lost`, and the
    loss would go unrecorded.
    """
    claim, task = stage.claim, stage.task
    # A lease also expires at the stage's time-out, through no fault of the worker.
    timed_out = task.progress is not None and claim.now >= task.progress.deadline
    if not claim.newly_lost or timed_out:
        return None
    task.lose_worker(stage.unit.name, claim.losses, stage.leased.now())
    if task.status.ended:
        failed = StageResult(StageOutcome.FAILED, str(task.latest_failure))
        return release(stage.leased, failed, QueueState.ENDED)
    return None


def wait_at_closed_gate(stage: ClaimedStage) -> StageResult | None:
    """Requeues a Task between stages if its plan starts no more, or if a window or a freeze stops its start.

    A stage that has begun runs to its end.

    This comes before `give_way_to_later_plan`, because a Task is judged only when it may start: the
    later plan may be rolled back while it waits.
    """
    gate, task = stage.claim.gate, stage.task
    if gate is Gate.OPEN or task.progress is not None:
        return None
    task.stand_by(stage.leased.now(), paused=gate is Gate.PAUSED)
    if gate is Gate.ASLEEP and task.hook:
        # Admission keeps it waiting for as long as the freeze lasts.
        return release(
            stage.leased, StageResult(StageOutcome.WAITING, FROZEN), QueueState.WAITING, why=FROZEN
        )
    if gate is Gate.ASLEEP:
        closed = StageResult(StageOutcome.REQUEUED, "its window is closed, or a freeze covers it")
        return release(stage.leased, closed, QueueState.READY)
    if task.hook:
        paused = StageResult(StageOutcome.PAUSED)
        return release(stage.leased, paused, QueueState.WAITING, delay=limits.DURATION_SECONDS, why=RESUME)
    if gate is Gate.PAUSED:
        return release(stage.leased, StageResult(StageOutcome.PAUSED), QueueState.READY)
    requeued = StageResult(StageOutcome.REQUEUED, "the plan starts no more stages")
    return release(stage.leased, requeued, QueueState.READY)


def recall_dispatched_work(stage: ClaimedStage) -> StageResult | None:
    """Recalls a step's Celery task or SQL statement, if the Task is being cancelled or rolled back.

    This comes before the checks that pass a Task over, because a recall needs no custom step type and
    no secret, and a queued Celery task could start meanwhile.
    """
    task = stage.task
    return stage.run.stop() if task.watched and task.stopping else None


def give_way_to_later_plan(stage: ClaimedStage) -> StageResult | None:
    """Ends a Task that would start over the change of a later plan.

    This comes before the checks that pass a Task over, because a Task that will not run need not wait
    for a worker that could run it.
    """
    leased, task = stage.leased, stage.task
    if task.undo or not (later := stage.later_plans.barring_start(task)):
        return None
    if not task.tried:
        task.supersede(later, leased.now())
        return release(leased, StageResult(StageOutcome.CANCELLED, task.reason or ""), QueueState.ENDED)
    # This retry has done nothing, and so must undo nothing.
    leased.undo_failure = False
    return _fail(leased, Failure(FailureType.EXECUTION, SUPERSEDED, changed_by(later), stage.unit.name))


def pass_over_without_types(stage: ClaimedStage) -> StageResult | None:
    """Leaves the Task to a worker that has all the plan's step types.

    This comes late, so that a Task can be ended or paused even when no worker has them.
    """
    if lacking := stage.needs.lacking_types:
        return _pass_over(stage.leased, f"the step type {', '.join(lacking)}")
    return None


def pass_over_without_secrets(stage: ClaimedStage) -> StageResult | None:
    """Leaves the Task to another worker, if this is an on-demand worker that lacks one of its secrets.

    This comes last, because only running a step needs a secret. On a worker of the fleet, a missing
    secret is a fault, and fails the step.
    """
    if not stage.on_demand:
        return None
    named = stage.needs.undo_secrets if stage.task.undo else stage.needs.secrets.named
    if stage.task.hook is Hook.FINALLY:
        # It also ends a rollback, whose worker has only the secrets that a rollback needs.
        named = secrets_in(stage.definition.stages[0].steps)
    if lacking := stage.secrets.lacking(named):
        return _pass_over(stage.leased, ", ".join(lacking))
    return None


def release_to_obey(leased: LeasedTask) -> StageResult:
    """Releases the Task unchanged, which carries out its stop request."""
    return release(leased, StageResult(StageOutcome.INTERRUPTED), QueueState.RUNNABLE)


def pass_over_delay() -> float:
    """Returns a random delay. A fixed one would match this worker's polling, and bring the Task back here."""
    return random.uniform(*_PASS_OVER_SECONDS)


def _pass_over(leased: LeasedTask, lacking: str) -> StageResult:
    why = f"a worker that has {lacking}"
    waiting = StageResult(StageOutcome.WAITING, why)
    return release(leased, waiting, QueueState.WAITING, delay=pass_over_delay(), why=why)


def _fail(leased: LeasedTask, failure: Failure) -> StageResult:
    leased.task.fail(failure, leased.now())
    return release(leased, StageResult(StageOutcome.FAILED, str(failure)), QueueState.ENDED)


def _rival(claim: Claim) -> str:
    return f"plan {plan_id_of(claim.rival)}" if claim.rival else "another plan"


CHECKS: tuple[Check, ...] = (
    doubt_lost_step,
    obey_stop_request,
    requeue_if_tenant_taken,
    pass_over_undo_without_types,
    refuse_unsafe_undo,
    plan_undo_part,
    choose_work_unit,
    fail_if_lock_lost,
    count_lost_worker,
    wait_at_closed_gate,
    recall_dispatched_work,
    give_way_to_later_plan,
    skip_if_caught_up,
    wait_for_required_versions,
    pass_over_without_types,
    pass_over_without_secrets,
)
