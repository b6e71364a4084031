"""Runs the Task that watches a wave's gates. Each claim takes one look.

The Task never starts a stage. So it has no time-out, a stop request ends it at once, and a lost worker leaves
nothing in doubt: a look changes nothing until its one commit.
"""

from executor.domain.events import EventType
from executor.domain.failure import Failure, FailureType
from executor.domain.gates.look import Verdict
from executor.domain.hook import NEXT_LOOK, Hook
from executor.domain.states import TaskStatus
from executor.engine.engine import Engine
from executor.engine.runner.claimed_stage import ClaimedStage
from executor.engine.runner.release import release
from executor.engine.runner.result import StageOutcome, StageResult
from executor.gates.watch import Watcher
from executor.ledger.queue_state import QueueState
from executor.net.http.pool import interruptible

GATE = "GATE"


def look_at_gates(engine: Engine, watcher: Watcher, stage: ClaimedStage) -> StageResult:
    leased, task = stage.leased, stage.task
    with stage.redactor.guarding_log(), interruptible(leased.check):
        record = leased.through_outage(lambda: engine.plans.get(task.plan_id))
        look = leased.through_outage(lambda: watcher.look(task, record, stage.redactor, leased.now))
    if task.status is not TaskStatus.RUNNING:
        task.record(EventType.TASK_STARTED, look.at)
    task.record(EventType.GATES_LOOKED, look.at, **look.data)
    if look.verdict is Verdict.FAILED:
        failure = Failure(FailureType.VALIDATION, GATE, look.reason or "", Hook.GATES.value)
        task.fail(failure, leased.now())
        return release(leased, StageResult(StageOutcome.FAILED, str(failure)), QueueState.ENDED)
    if look.verdict is Verdict.PASSED:
        task.finish(leased.now())
        return release(leased, StageResult(StageOutcome.COMPLETED), QueueState.ENDED)
    delay = max(min(finding.next_at for finding in look.findings) - leased.now(), 0) / 1000
    waiting = StageResult(StageOutcome.WAITING, look.reason or NEXT_LOOK)
    return release(leased, waiting, QueueState.WAITING, delay=delay, why=NEXT_LOOK)
