"""A worker's turn on one Task: claim it, see whether it may go on, and run its next leg."""

import logging
import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache

from executor.domain.errors import ExecutorError, NewerFormat
from executor.domain.failure import SUPERSEDED, Failure, FailureType
from executor.domain.outcomes import Fault, Terminated
from executor.domain.request import POLICY, Action, Request
from executor.domain.spec import OnConflict, OnFailure, PlanDefinition
from executor.domain.states import TaskStatus
from executor.domain.task import plan_id_of
from executor.domain.task.control import Setting, control
from executor.domain.values import snake_keys
from executor.engine.advance import follow_up
from executor.engine.engine import Engine
from executor.engine.runner.late import report_late
from executor.engine.runner.leases import Leases
from executor.engine.runner.observed import observed
from executor.engine.runner.plan_needs import PlanNeeds, needs_of
from executor.engine.runner.rejections import fail_rejected
from executor.engine.runner.release import release
from executor.engine.runner.result import StageOutcome, StageResult
from executor.engine.runner.steps import StageRun
from executor.engine.runner.superseding import Superseding, changed_by
from executor.engine.runner.undo import irreversible, plan_next_part
from executor.engine.runner.work_units import next_unit, spec_of
from executor.ledger.admission import Message, StageMessage
from executor.ledger.claims import Claim, Gate, Lease, LeaseLost, Unclaimed
from executor.ledger.errors import Outdated
from executor.ledger.queue_state import QueueState
from executor.steps.context.leased_task import LeasedTask, WriteRejected
from executor.steps.context.redactor import Redactor
from executor.steps.types import StepTypes
from executor.templates.secrets import Secrets

log = logging.getLogger(__name__)

_PASS_OVER_SECONDS = (0.5, 2.5)
_NEWER_WORKER = "a worker of a newer release"
_OBEY = StageResult(StageOutcome.INTERRUPTED)
_UNCLAIMED = {
    Unclaimed.DUPLICATE: StageResult(StageOutcome.DUPLICATE),
    Unclaimed.TWIN: StageResult(StageOutcome.TWIN),
    Unclaimed.OVERTAKEN: StageResult(StageOutcome.REQUEUED, "a higher priority goes first"),
    Unclaimed.PACED: StageResult(StageOutcome.REQUEUED, "the plan's rate has no room yet"),
}


@dataclass(frozen=True)
class StageRunner:
    engine: Engine
    leases: Leases
    types: StepTypes
    secrets: Secrets
    # A fleet that lacks a secret is at fault. A worker that one command started is only passing by.
    on_demand: bool

    def run(self, stage_message: StageMessage, link: Message | None = None) -> StageResult:
        """`link` is the next of its chain, which goes out with the commit that completes this stage."""
        with self.leases.leased(stage_message.task_id) as lease:
            try:
                return self._turn(
                    stage_message, lease, lambda claim, leased: self._decide(claim, leased, link)
                )
            except NewerFormat as error:
                log.warning("Task %s is left to another worker. %s", stage_message.task_id, error)
                self.engine.tasks.hand_back(lease, random.uniform(*_PASS_OVER_SECONDS), _NEWER_WORKER)
                return StageResult(StageOutcome.WAITING, _NEWER_WORKER)
            except SystemExit:
                # Celery's Terminate ends the process. Unless it lets go, its tenant stays held for a lease.
                with suppress(ExecutorError):
                    self._turn(stage_message, lease, _let_go_if_asked)
                raise

    def _turn(
        self, stage_message: StageMessage, lease: Lease, decide: Callable[[Claim, LeasedTask], StageResult]
    ) -> StageResult:
        while True:
            asked_at = time.monotonic()
            claim = self.engine.tasks.claim(stage_message, lease.token)
            if isinstance(claim, Unclaimed):
                return _UNCLAIMED[claim]
            definition = self.engine.plans.definition(stage_message.plan_id)
            leased = LeasedTask(
                self.engine.tasks, lease, claim, asked_at, definition.on_failure is not OnFailure.KEEP
            )
            try:
                result = observed(self.engine.tracer, claim, definition, leased, decide)
            except (Outdated, Terminated):
                continue  # A person has acted just now. The same token claims again, and learns of it.
            except WriteRejected as error:
                return fail_rejected(self.engine, stage_message, lease, str(error), leased.workspace)
            except LeaseLost:
                if leased.outlived:
                    report_late(self.engine, leased.outlived, definition, self.types, forced=lease.forced)
                return StageResult(StageOutcome.ABANDONED, "the lease passed; the stage is sent again")
            if leased.receipt and (leased.receipt.can_advance or leased.receipt.can_admit):
                follow_up(self.engine, stage_message.plan_id if leased.receipt.can_advance else None)
            return result

    @cached_property
    def _needs_of(self) -> Callable[[str], PlanNeeds]:
        def find(plan_id: str) -> PlanNeeds:
            return needs_of(self.engine.plans.definition(plan_id), self.types)

        return lru_cache(maxsize=256)(find)

    def _decide(self, claim: Claim, leased: LeasedTask, link: Message | None) -> StageResult:
        task, definition = claim.task, self.engine.plans.definition(claim.task.plan_id)
        needs = self._needs_of(task.plan_id)
        leased.needs_confirming = needs.confirming
        if claim.newly_lost:
            self._doubt_lost_step(leased, definition)
        if task.request and not task.watched and (task.must_stop or not task.progress):
            return release(leased, _OBEY, QueueState.RUNNABLE)
        if not claim.locked and (not task.begun or task.status is TaskStatus.VALIDATING):
            return _queue_again(claim, leased, definition)
        if task.undo and needs.lacking_types:
            return _pass_over(leased, f"the step type {', '.join(needs.lacking_types)}")
        redactor = Redactor(leased, definition, self.secrets, needs.secrets)
        # A Task that starts from its first stage will have new outputs.
        scope = redactor.scope if task.tried or task.checkpoint else {**redactor.scope, "steps": {}}
        superseding = Superseding(self.engine.tasks, definition, self.types, scope, claim.contested)
        if task.undo and (result := self._prepare_undo(leased, definition, superseding)):
            return result
        if task.status.ended or (unit := next_unit(definition, task, self.types)) is None:
            return release(
                leased, StageResult(StageOutcome.COMPLETED, "nothing to restore"), QueueState.ENDED
            )

        run = StageRun(leased, definition, unit, self.types, redactor, superseding)
        if not claim.locked:
            message = f"the tenant's lock expired, and {_rival(claim)} took the tenant"
            return run.fail(Fault(message, code="LOCK_LOST", type=FailureType.INFRASTRUCTURE))

        # A lease also passes at the stage's time-out, through no fault of the worker.
        timed_out = task.progress is not None and claim.now >= task.progress.deadline
        if claim.newly_lost and not timed_out:
            task.lose_worker(unit.name, claim.losses, leased.now())
            if task.status.ended:
                return release(
                    leased, StageResult(StageOutcome.FAILED, str(task.latest_failure)), QueueState.ENDED
                )

        if claim.gate is not Gate.OPEN and task.progress is None:
            paused = claim.gate is Gate.PAUSED
            task.stand_by(leased.now(), paused=paused)
            halted = StageResult(StageOutcome.REQUEUED, "the plan starts no more stages")
            return release(leased, StageResult(StageOutcome.PAUSED) if paused else halted, QueueState.READY)
        if task.watched and task.stopping and (result := run.stop()):
            return result
        if not task.undo and (later := superseding.of_start(task)):
            return _superseded(leased, unit.name, later)
        if needs.lacking_types:
            return _pass_over(leased, f"the step type {', '.join(needs.lacking_types)}")
        named = needs.undo_secrets if task.undo else needs.secrets.named
        if self.on_demand and (lacking := self.secrets.lacking(named)):
            return _pass_over(leased, ", ".join(lacking))

        if task.stage and (
            claim.newly_lost or task.status not in (TaskStatus.RUNNING, TaskStatus.ROLLING_BACK)
        ):
            self.engine.tasks.announce([task])
        return run.run(link)

    def _doubt_lost_step(self, leased: LeasedTask, definition: PlanDefinition) -> None:
        """Its worker may only be frozen, and what a dead one sent may still be on its way."""
        task = leased.task
        if not task.progress or (unit := next_unit(definition, task, self.types)) is None:
            return
        spec = spec_of(unit.steps[task.progress.step])
        if (cls := self.types.find(spec["type"])) is None:
            task.unsettle(spec["type"], leased.now())
        elif cls.acts_late(snake_keys(spec)):
            task.unsettle(self.types.describe(spec), leased.now())

    def _prepare_undo(
        self, leased: LeasedTask, definition: PlanDefinition, superseding: Superseding
    ) -> StageResult | None:
        """Returns a result if the undo must not go on."""
        task = leased.task
        failure = irreversible(task, definition)
        if not failure and (later := superseding.of_undo(task)):
            failure = Failure(FailureType.ROLLBACK, SUPERSEDED, changed_by(later), "rollback")
        if failure:
            task.fail(failure, leased.now())
            return release(leased, StageResult(StageOutcome.FAILED, str(failure)), QueueState.ENDED)
        if task.undo and not task.undo.part:
            plan_next_part(task, definition, self.types, leased.now())
        return None


def _superseded(leased: LeasedTask, stage: str, later: str) -> StageResult:
    task = leased.task
    if not task.tried:
        task.supersede(later, leased.now())
        return release(leased, StageResult(StageOutcome.CANCELLED, task.reason or ""), QueueState.ENDED)
    # This retry has done nothing, and so must undo nothing.
    leased.undo_failure = False
    task.fail(failure := Failure(FailureType.EXECUTION, SUPERSEDED, changed_by(later), stage), leased.now())
    return release(leased, StageResult(StageOutcome.FAILED, str(failure)), QueueState.ENDED)


def _pass_over(leased: LeasedTask, lacking: str) -> StageResult:
    why = f"a worker that has {lacking}"
    # At a fixed interval it would fall in step with this worker's polling, and always come back here.
    delay = random.uniform(*_PASS_OVER_SECONDS)
    return release(leased, StageResult(StageOutcome.WAITING, why), QueueState.WAITING, delay=delay, why=why)


def _queue_again(claim: Claim, leased: LeasedTask, definition: PlanDefinition) -> StageResult:
    """Another Task has the tenant, and this one has lost nothing by that."""
    task, now = leased.task, leased.now()
    if task.fresh and definition.on_conflict is OnConflict.SKIP:
        why = f"{_rival(claim)} held the tenant"
        control(task, Request(Action.CANCEL, POLICY, now, f"skipped: {why}", terminate=True), Setting(now))
        return release(leased, StageResult(StageOutcome.CANCELLED, why), QueueState.ENDED)
    if not task.undo:
        task.interrupt(now)
        task.stand_by(now)
    return release(
        leased, StageResult(StageOutcome.REQUEUED, f"{_rival(claim)} holds the tenant"), QueueState.READY
    )


def _let_go_if_asked(claim: Claim, leased: LeasedTask) -> StageResult:
    """A shutdown ends the process in the same way, and is no cancel."""
    return release(leased, _OBEY, QueueState.RUNNABLE) if claim.task.must_stop else _OBEY


def _rival(claim: Claim) -> str:
    return f"plan {plan_id_of(claim.rival)}" if claim.rival else "another plan"
