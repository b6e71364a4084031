"""Runs one stage of one Task: claim it, run its steps, commit."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

from executor.application.admit import admit
from executor.application.control import settle
from executor.application.ports import Ports
from executor.application.records import Claim, Duplicate, LeaseLost, Order, Outdated, Place, Receipt
from executor.application.running.hold import Hold
from executor.application.running.leases import Leases
from executor.application.running.steps import Outcome, StageResult, StageRun
from executor.application.secrets import Named, Secrets, secrets_named
from executor.application.step import StepError, StepTypes
from executor.domain.errors import ExecutorError
from executor.domain.failure import FailureType
from executor.domain.spec import OnConflict
from executor.domain.states import TaskStatus
from executor.domain.task import plan_id_of

log = logging.getLogger(__name__)
_PASS_OVER_SECONDS = 2


@dataclass(frozen=True)
class StageRunner:
    ports: Ports
    leases: Leases
    types: StepTypes
    secrets: Secrets
    # A fleet that lacks a secret is at fault. A worker that one command started is only passing by.
    on_demand: bool

    def run(self, order: Order, *, chained: bool) -> StageResult:
        """`chained` says that Celery will send the next stage's message."""
        with self.leases.hold(order.task_id) as lease:
            while True:
                asked_at = time.monotonic()
                claim = self.ports.tasks.claim(order, lease.token)
                if isinstance(claim, Duplicate):
                    return StageResult(Outcome.TWIN if claim.twin else Outcome.DUPLICATE)
                hold = Hold(self.ports.tasks, lease, claim, asked_at)
                try:
                    result = self._decide(claim, hold, chained)
                    break
                except Outdated:
                    continue  # The plan was paused just now. The same token claims again, and learns of it.
                except LeaseLost:
                    return StageResult(Outcome.ABANDONED, "the lease passed; the stage is sent again")
        self._follow_up(order.plan_id, hold.receipt)
        return result

    @cached_property
    def _secrets_of(self) -> Callable[[str], Named]:
        """By plan id. Finding them goes through the whole plan, which a stage must not have to do."""
        return lru_cache(maxsize=256)(lambda plan_id: secrets_named(self.ports.plans.change(plan_id)))

    def _decide(self, claim: Claim, hold: Hold, chained: bool) -> StageResult:
        task, change = claim.task, self.ports.plans.change(claim.task.plan_id)
        named = self._secrets_of(task.plan_id)
        run = StageRun(hold, change, self.types, self.secrets, named, chained)
        untouched = task.status is TaskStatus.PENDING
        rival = f"plan {plan_id_of(claim.rival)}" if claim.rival else "another plan"

        if not claim.locked and not untouched:
            message = f"the tenant's lock expired, and {rival} took the tenant"
            return run.fail(StepError(message, code="LOCK_LOST", type=FailureType.INFRASTRUCTURE))
        if not claim.locked and change.on_conflict is OnConflict.SKIP:
            task.cancel(f"skipped: {rival} held the tenant", hold.now())
            hold.commit(Place.ENDED)
            return StageResult(Outcome.CANCELLED, f"{rival} held the tenant")
        if not claim.locked:
            hold.commit(Place.READY)
            return StageResult(Outcome.REQUEUED, f"{rival} holds the tenant")

        # A lease also passes at the stage's time-out, through no fault of the worker.
        timed_out = task.progress is not None and claim.now >= task.progress.deadline
        if claim.newly_lost and not timed_out:
            task.lose_worker(change.stages[task.stage].name, claim.losses, hold.now())
            if task.failure:
                hold.commit(Place.ENDED)
                return StageResult(Outcome.FAILED, str(task.failure))

        if claim.plan_paused and task.progress is None:
            if not untouched:
                task.pause(hold.now())
            hold.commit(Place.READY)
            return StageResult(Outcome.PAUSED)

        if self.on_demand and (lacking := self.secrets.lacking(named)):
            why = f"a worker that has {', '.join(lacking)}"
            hold.commit(Place.WAITING, _PASS_OVER_SECONDS, why)
            return StageResult(Outcome.WAITING, why)

        if task.checkpoint and (claim.newly_lost or task.status is TaskStatus.PAUSED):
            self.ports.tasks.announce([task])
        return run.run()

    def _follow_up(self, plan_id: str, receipt: Receipt | None) -> None:
        """Only a short cut: every worker's upkeep would do the same a moment later."""
        try:
            if receipt and receipt.can_settle:
                settle(self.ports, plan_id)
            if receipt and receipt.can_admit:
                admit(self.ports)
        except ExecutorError as error:
            log.warning("Left to upkeep: %s", error)
