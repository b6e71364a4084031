"""Runs one stage message: claims its Task, checks that the Task may go on, and runs its next work unit."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import cast

from executor.domain.errors import ExecutorError, NewerFormat
from executor.domain.hook import Hook
from executor.domain.outcomes import Terminated
from executor.domain.spec import OnFailure
from executor.domain.states import TaskStatus
from executor.engine.advance import follow_up
from executor.engine.engine import Engine
from executor.engine.runner.checks import pass_over_delay, release_to_obey, run_checks
from executor.engine.runner.claimed_stage import ClaimedStage
from executor.engine.runner.gates import look_at_gates
from executor.engine.runner.late_steps import report_late
from executor.engine.runner.leases import Leases
from executor.engine.runner.plan_needs import PlanNeeds, needs_of
from executor.engine.runner.rejected_writes import fail_rejected
from executor.engine.runner.result import StageOutcome, StageResult
from executor.engine.runner.tracing import run_traced
from executor.gates.watch import Watcher
from executor.ledger.admission import Message, StageMessage
from executor.ledger.claims import Claim, Lease, LeaseLost, Unclaimed
from executor.ledger.errors import Outdated
from executor.steps.context.leased_task import LeasedTask, WriteRejected
from executor.steps.targets import Targets
from executor.steps.types import StepTypes
from executor.templates.secrets import Secrets

log = logging.getLogger(__name__)

_NEWER_WORKER = "a worker of a newer release"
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
    # True for a worker that one command has started for itself. Such a worker leaves a Task to others if it
    # lacks a secret, while a worker of the fleet fails the Task.
    on_demand: bool

    def run(self, stage_message: StageMessage, link: Message | None = None) -> StageResult:
        """Runs the stage, and returns what became of it.

        `link` is the next message of the stage's chain. It is sent with the commit that completes the stage.
        """
        with self.leases.leased(stage_message.task_id) as lease:
            try:
                return self._claim_and_run(
                    stage_message, lease, lambda claim, leased: self._check_and_run(claim, leased, link)
                )
            except NewerFormat as error:
                log.warning("Task %s is left to another worker. %s", stage_message.task_id, error)
                self.engine.tasks.hand_back(lease, pass_over_delay(), _NEWER_WORKER)
                return StageResult(StageOutcome.WAITING, _NEWER_WORKER)
            except SystemExit:
                # Celery's terminate ends the process. Release the Task first, or its tenant would stay locked
                # until the lease expires.
                with suppress(ExecutorError):
                    self._claim_and_run(stage_message, lease, _obey_if_terminated)
                raise

    def _claim_and_run(
        self, stage_message: StageMessage, lease: Lease, decide: Callable[[Claim, LeasedTask], StageResult]
    ) -> StageResult:
        """Claims the Task and calls `decide`, and does so again whenever the Task has changed meanwhile.

        Terminated and LeaseLost end here. They are BaseExceptions, and must never reach Celery.
        """
        while True:
            asked_at = time.monotonic()
            claim = self.engine.tasks.claim(stage_message, lease.token)
            if isinstance(claim, Unclaimed):
                return _UNCLAIMED[claim]
            definition = self.engine.plans.definition(stage_message.plan_id, claim.task.hook)
            leased = LeasedTask(
                self.engine.tasks, lease, claim, asked_at, definition.on_failure is not OnFailure.KEEP
            )
            try:
                result = run_traced(self.engine.tracer, claim, definition, leased, decide)
            except (Outdated, Terminated):
                # A person has just acted on the Task. Claiming again with the same token reads the change.
                continue
            except WriteRejected as error:
                return fail_rejected(self.engine, stage_message, lease, str(error), leased)
            except LeaseLost:
                if leased.outlived:
                    report_late(self.engine, leased.outlived, definition, self.types, forced=lease.forced)
                return StageResult(StageOutcome.ABANDONED, "the lease expired; the stage is sent again")
            if leased.receipt and (leased.receipt.can_advance or leased.receipt.can_admit):
                follow_up(self.engine, stage_message.plan_id if leased.receipt.can_advance else None)
            return result

    @cached_property
    def _needs_of(self) -> Callable[[str, Hook | None], PlanNeeds]:
        def find(plan_id: str, hook: Hook | None) -> PlanNeeds:
            return needs_of(self.engine.plans.definition(plan_id, hook), self.types)

        return lru_cache(maxsize=256)(find)

    @cached_property
    def _watcher(self) -> Watcher:
        return Watcher(self.engine, cast(Targets, self.types.resources))

    def _check_and_run(self, claim: Claim, leased: LeasedTask, link: Message | None) -> StageResult:
        task, tasks = claim.task, self.engine.tasks
        definition = self.engine.plans.definition(task.plan_id, task.hook)
        needs = self._needs_of(task.plan_id, task.hook)
        leased.needs_confirming = needs.confirming
        stage = ClaimedStage(
            claim, leased, definition, needs, self.engine, self.types, self.secrets, self.on_demand
        )
        if (result := run_checks(stage)) is not None:
            return result
        if task.hook is Hook.GATES:
            return look_at_gates(self.engine, self._watcher, stage)
        # Subscribers are told of a Task that goes on from a checkpoint: after a pause, a retry or a loss.
        was_running = task.status in (TaskStatus.RUNNING, TaskStatus.ROLLING_BACK)
        if task.stage and (claim.newly_lost or not was_running):
            tasks.announce([task])
        return stage.run.run(link)


def _obey_if_terminated(claim: Claim, leased: LeasedTask) -> StageResult:
    """Releases the Task only if a person has asked to stop it. A worker's shutdown also raises SystemExit."""
    return release_to_obey(leased) if claim.task.must_stop else StageResult(StageOutcome.INTERRUPTED)
