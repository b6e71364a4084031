"""Lets a verification call a completed Task's steps, in such a way that nothing of the Task is stored."""

from collections.abc import Sequence

from executor.domain.spec import PlanDefinition, StepSpec
from executor.domain.states import TaskStatus
from executor.domain.task import Task
from executor.domain.task.progress import Progress
from executor.ledger.admission import StageMessage
from executor.ledger.claims import Claim, Commit, Gate, Workspace
from executor.ledger.connection import millis
from executor.ledger.logs import Piece
from executor.ledger.tasks import Tasks
from executor.steps.context import LeasedTask, RunContext
from executor.steps.context.redactor import Redactor
from executor.verify.store import Taken


class ReadOnlyTask(LeasedTask):
    """A copy of a Task under a verification's lease. What a step commits or logs goes nowhere."""

    def __init__(self, tasks: Tasks, taken: Taken, asked_at: float, task: Task, workspace: Workspace) -> None:
        task = task.copy()
        task.status, task.unsettled, task.retry = TaskStatus.RUNNING, {}, None
        claim = Claim(
            stage_message=StageMessage(task.id, task.stage, 0),
            task=task,
            workspace=workspace,
            now=taken.at,
            lease_end=taken.lease.end,
            gate=Gate.OPEN,
            losses=0,
            newly_lost=False,
            locked=False,
            rival=None,
            contested=False,
            waited=None,
            trace_id="",
            trace=None,
        )
        super().__init__(tasks, taken.lease, claim, asked_at, undo_failure=False)

    def try_commit(self, commit: Commit) -> bool:
        return True

    def append_log(self, pieces: Sequence[Piece], nonce: str) -> None:
        pass

    def context_of(
        self, definition: PlanDefinition, position: tuple[int, int], redactor: Redactor, attempt: int
    ) -> RunContext:
        """Returns the context of the step at `position`. It has its stage's time-out."""
        stage, step = definition.stages[position[0]], position[1]
        self.task.progress = Progress(stage.name, self.now() + millis(stage.timeout), step)
        spec: StepSpec = stage.steps[step]
        # A target that stores its answers by this key must not give an earlier one.
        key = f"{self.task.id}-verify-{self._lease.token}-{attempt}"
        return RunContext(
            tenant=self.task.tenant,
            plan=redactor.plan,
            idempotency_key=key,
            attempt=attempt,
            state=self.workspace.state,
            guard=self,
            redactor=redactor,
            log=_ignore,
            leave=_ignore,
            once_key=lambda: key,
            rollback_follows=False,
            earlier_undone=False,
            has_succeeded=False,
            spec=spec,
            folder=definition.folder,
        )


def _ignore(text: str) -> None:
    pass
