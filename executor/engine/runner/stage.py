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
from executor.domain.spec import Change, OnConflict, OnFailure
from executor.domain.states import TaskStatus
from executor.domain.task import plan_id_of
from executor.domain.task.control import Setting, control
from executor.domain.values import snake_keys
from executor.engine.advance import follow_up
from executor.engine.engine import Engine
from executor.engine.runner.late import report_late
from executor.engine.runner.leased_task import Hold, WriteRejected
from executor.engine.runner.leases import Leases
from executor.engine.runner.observed import observed
from executor.engine.runner.redactor import Vault
from executor.engine.runner.rejections import fail_rejected
from executor.engine.runner.result import Outcome, StageResult
from executor.engine.runner.steps import StageRun
from executor.engine.runner.superseding import Superseding, changed_by
from executor.engine.runner.undo import irreversible, plan_next_part
from executor.engine.runner.work_units import lacking_types, next_leg, spec_of
from executor.ledger.admission import Message, Order
from executor.ledger.claims import Claim, Gate, Lease, LeaseLost, Unclaimed
from executor.ledger.errors import Outdated
from executor.ledger.queue_state import Place
from executor.steps.effects import undo_specs
from executor.steps.types import StepTypes
from executor.templates.secrets import Named, Secrets, secrets_in, secrets_named

log = logging.getLogger(__name__)

_PASS_OVER_SECONDS = (0.5, 2.5)
_NEWER_WORKER = "a worker of a newer release"
_OBEY = StageResult(Outcome.INTERRUPTED)
_UNCLAIMED = {
    Unclaimed.DUPLICATE: StageResult(Outcome.DUPLICATE),
    Unclaimed.TWIN: StageResult(Outcome.TWIN),
    Unclaimed.OVERTAKEN: StageResult(Outcome.REQUEUED, "a higher priority goes first"),
    Unclaimed.PACED: StageResult(Outcome.REQUEUED, "the plan's rate has no room yet"),
}


@dataclass(frozen=True)
class _Needs:
    secrets: Named
    undo_secrets: Named
    lacking_types: list[str]
    confirming: bool


@dataclass(frozen=True)
class StageRunner:
    engine: Engine
    leases: Leases
    types: StepTypes
    secrets: Secrets
    # A fleet that lacks a secret is at fault. A worker that one command started is only passing by.
    on_demand: bool

    def run(self, order: Order, link: Message | None = None) -> StageResult:
        """`link` is the next of its chain, which goes out with the commit that completes this stage."""
        with self.leases.hold(order.task_id) as lease:
            try:
                return self._turn(order, lease, lambda claim, hold: self._decide(claim, hold, link))
            except NewerFormat as error:
                log.warning("Task %s is left to another worker. %s", order.task_id, error)
                self.engine.tasks.hand_back(lease, random.uniform(*_PASS_OVER_SECONDS), _NEWER_WORKER)
                return StageResult(Outcome.WAITING, _NEWER_WORKER)
            except SystemExit:
                # Celery's Terminate ends the process. Unless it lets go, its tenant stays held for a lease.
                with suppress(ExecutorError):
                    self._turn(order, lease, _let_go_if_asked)
                raise

    def _turn(self, order: Order, lease: Lease, decide: Callable[[Claim, Hold], StageResult]) -> StageResult:
        while True:
            asked_at = time.monotonic()
            claim = self.engine.tasks.claim(order, lease.token)
            if isinstance(claim, Unclaimed):
                return _UNCLAIMED[claim]
            change = self.engine.plans.change(order.plan_id)
            hold = Hold(self.engine.tasks, lease, claim, asked_at, change.on_failure is not OnFailure.KEEP)
            try:
                result = observed(self.engine.tracer, claim, change, hold, decide)
            except (Outdated, Terminated):
                continue  # A person has acted just now. The same token claims again, and learns of it.
            except WriteRejected as error:
                return fail_rejected(self.engine, order, lease, str(error), hold.workspace)
            except LeaseLost:
                if hold.outlived:
                    report_late(self.engine, hold.outlived, change, self.types, forced=lease.forced)
                return StageResult(Outcome.ABANDONED, "the lease passed; the stage is sent again")
            if hold.receipt and (hold.receipt.can_advance or hold.receipt.can_admit):
                follow_up(self.engine, order.plan_id if hold.receipt.can_advance else None)
            return result

    @cached_property
    def _needs_of(self) -> Callable[[str], _Needs]:
        """Finding them goes through the whole plan."""

        def find(plan_id: str) -> _Needs:
            change = self.engine.plans.change(plan_id)
            lacking = lacking_types(change, self.types)
            for_undo = frozenset() if lacking else secrets_in(undo_specs(change, self.types))
            confirming = any(map(self.types.writes_elsewhere, change.all_steps))
            return _Needs(secrets_named(change), for_undo, lacking, confirming)

        return lru_cache(maxsize=256)(find)

    def _decide(self, claim: Claim, hold: Hold, link: Message | None) -> StageResult:
        task, change = claim.task, self.engine.plans.change(claim.task.plan_id)
        needs = self._needs_of(task.plan_id)
        hold.needs_confirming = needs.confirming
        if claim.newly_lost:
            self._doubt_lost_step(hold, change)
        if task.request and not task.watched and (task.must_stop or not task.progress):
            return hold.release(_OBEY, Place.RUNNABLE)
        if not claim.locked and (not task.begun or task.status is TaskStatus.VALIDATING):
            return _queue_again(claim, hold, change)
        if task.undo and needs.lacking_types:
            return _pass_over(hold, f"the step type {', '.join(needs.lacking_types)}")
        vault = Vault(hold, change, self.types, self.secrets, needs.secrets)
        # A Task that starts from its first stage will have new outputs.
        scope = vault.scope if task.tried or task.checkpoint else {**vault.scope, "steps": {}}
        superseding = Superseding(self.engine.tasks, change, self.types, scope, claim.contested)
        if task.undo and (result := self._prepare_undo(hold, change, superseding)):
            return result
        if task.status.ended or (leg := next_leg(change, task, self.types)) is None:
            return hold.release(StageResult(Outcome.COMPLETED, "nothing to restore"), Place.ENDED)

        run = StageRun(hold, change, leg, self.types, vault, superseding)
        if not claim.locked:
            message = f"the tenant's lock expired, and {_rival(claim)} took the tenant"
            return run.fail(Fault(message, code="LOCK_LOST", type=FailureType.INFRASTRUCTURE))

        # A lease also passes at the stage's time-out, through no fault of the worker.
        timed_out = task.progress is not None and claim.now >= task.progress.deadline
        if claim.newly_lost and not timed_out:
            task.lose_worker(leg.name, claim.losses, hold.now())
            if task.status.ended:
                return hold.release(StageResult(Outcome.FAILED, str(task.latest_failure)), Place.ENDED)

        if claim.gate is not Gate.OPEN and task.progress is None:
            paused = claim.gate is Gate.PAUSED
            task.stand_by(hold.now(), paused=paused)
            halted = StageResult(Outcome.REQUEUED, "the plan starts no more stages")
            return hold.release(StageResult(Outcome.PAUSED) if paused else halted, Place.READY)
        if task.watched and task.stopping and (result := run.stop()):
            return result
        if not task.undo and (later := superseding.of_start(task)):
            return _superseded(hold, leg.name, later)
        if needs.lacking_types:
            return _pass_over(hold, f"the step type {', '.join(needs.lacking_types)}")
        named = needs.undo_secrets if task.undo else needs.secrets
        if self.on_demand and (lacking := self.secrets.lacking(named)):
            return _pass_over(hold, ", ".join(lacking))

        if task.stage and (
            claim.newly_lost or task.status not in (TaskStatus.RUNNING, TaskStatus.ROLLING_BACK)
        ):
            self.engine.tasks.announce([task])
        return run.run(link)

    def _doubt_lost_step(self, hold: Hold, change: Change) -> None:
        """Its worker may only be frozen, and what a dead one sent may still be on its way."""
        task = hold.task
        if not task.progress or (leg := next_leg(change, task, self.types)) is None:
            return
        spec = spec_of(leg.steps[task.progress.step])
        if (cls := self.types.find(spec["type"])) is None:
            task.unsettle(spec["type"], hold.now())
        elif cls.acts_late(snake_keys(spec)):
            task.unsettle(self.types.describe(spec), hold.now())

    def _prepare_undo(self, hold: Hold, change: Change, superseding: Superseding) -> StageResult | None:
        """Returns a result if the undo must not go on."""
        task = hold.task
        failure = irreversible(task, change)
        if not failure and (later := superseding.of_undo(task)):
            failure = Failure(FailureType.ROLLBACK, SUPERSEDED, changed_by(later), "rollback")
        if failure:
            task.fail(failure, hold.now())
            return hold.release(StageResult(Outcome.FAILED, str(failure)), Place.ENDED)
        if task.undo and not task.undo.part:
            plan_next_part(task, change, self.types, hold.now())
        return None


def _superseded(hold: Hold, stage: str, later: str) -> StageResult:
    task = hold.task
    if not task.tried:
        task.supersede(later, hold.now())
        return hold.release(StageResult(Outcome.CANCELLED, task.reason or ""), Place.ENDED)
    # This retry has done nothing, and so must undo nothing.
    hold.undo_failure = False
    task.fail(failure := Failure(FailureType.EXECUTION, SUPERSEDED, changed_by(later), stage), hold.now())
    return hold.release(StageResult(Outcome.FAILED, str(failure)), Place.ENDED)


def _pass_over(hold: Hold, lacking: str) -> StageResult:
    why = f"a worker that has {lacking}"
    # At a fixed interval it would fall in step with this worker's polling, and always come back here.
    delay = random.uniform(*_PASS_OVER_SECONDS)
    return hold.release(StageResult(Outcome.WAITING, why), Place.WAITING, delay=delay, why=why)


def _queue_again(claim: Claim, hold: Hold, change: Change) -> StageResult:
    """Another Task has the tenant, and this one has lost nothing by that."""
    task, now = hold.task, hold.now()
    if task.fresh and change.on_conflict is OnConflict.SKIP:
        why = f"{_rival(claim)} held the tenant"
        control(task, Request(Action.CANCEL, POLICY, now, f"skipped: {why}", terminate=True), Setting(now))
        return hold.release(StageResult(Outcome.CANCELLED, why), Place.ENDED)
    if not task.undo:
        task.interrupt(now)
        task.stand_by(now)
    return hold.release(StageResult(Outcome.REQUEUED, f"{_rival(claim)} holds the tenant"), Place.READY)


def _let_go_if_asked(claim: Claim, hold: Hold) -> StageResult:
    """A shutdown ends the process in the same way, and is no cancel."""
    return hold.release(_OBEY, Place.RUNNABLE) if claim.task.must_stop else _OBEY


def _rival(claim: Claim) -> str:
    return f"plan {plan_id_of(claim.rival)}" if claim.rival else "another plan"
