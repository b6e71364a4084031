"""Checks that the Redis servers behind a plan's named connections still have its writes.

Such a server can restart from an older snapshot, or fail over, while the ledger still says that the writes
were made. So a plan waits for this check before it lets tenants follow `before`, opens a wave or ends. A plan
that has stopped without the check is checked afterwards.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from executor.domain.events import Event, EventType
from executor.domain.failure import Failure, FailureType
from executor.domain.hook import STEP_HOOKS, Hook
from executor.domain.outcomes import StepError
from executor.domain.plan import Plan
from executor.domain.plan.control import reopen, reopen_at_finally
from executor.domain.plan.hook_state import RunState
from executor.domain.request import POLICY, Action, Request
from executor.domain.spec import OnFailure, PlanDefinition
from executor.domain.states import PlanStatus, TaskStatus
from executor.domain.task import Task, task_id
from executor.domain.task.control import obey
from executor.engine.engine import Engine
from executor.ledger.claims import JournalEntry
from executor.ledger.errors import Outdated
from executor.ledger.plan_record import Confirmation, PlanRecord
from executor.ledger.queue_state import QueueState
from executor.ledger.task_record import Amendment, TaskRecord

_CHUNK = 200
_LEAST_DELAY_MILLIS = 1000
_LOST = "WRITE_LOST"
_SUCCESSES = (TaskStatus.COMPLETED, TaskStatus.ROLLED_BACK)
_SUCCESS_EVENTS = {EventType.PLAN_WAVE_OPENED, EventType.PLAN_COMPLETED, EventType.PLAN_ROLLED_BACK}
_END_EVENTS: Mapping[str | None, EventType] = {
    PlanStatus.COMPLETED: EventType.PLAN_COMPLETED,
    PlanStatus.ROLLED_BACK: EventType.PLAN_ROLLED_BACK,
    PlanStatus.FAILED: EventType.PLAN_FAILED,
    PlanStatus.PARTIAL_FAILED: EventType.PLAN_FAILED,
}

# Takes a plan's id, the journals of some of its Tasks, and whether those Tasks have been undone.
# For each Task that has lost a write, returns the index of the stage and a message.
# Raises StepError if a server cannot be read.
FindLosses = Callable[[str, Mapping[str, Sequence[JournalEntry]], bool], Mapping[str, tuple[int, str]]]


def still_to_confirm(record: PlanRecord) -> dict[str, Confirmation]:
    """Returns the checks that must be made before the plan's new events can be saved, by queue name."""
    events = {_leads_to(record.plan, event) for event in record.plan.unsaved}
    if not events & {*_SUCCESS_EVENTS, EventType.PLAN_FAILED}:
        return {}

    # Neither a plan that is failing anyway nor a forced rollback waits for a server that cannot be read.
    forced = record.plan.rolled_back and record.plan.directive and record.plan.directive.force
    lenient = forced or not events & _SUCCESS_EVENTS

    def suffices(check: Confirmation) -> bool:
        if check.stamp != record.stamp:
            return False
        return check.done or (lenient and check.error is not None)

    return {
        queue_name: Confirmation(record.stamp, error=check.error)
        for queue_name, check in record.confirmations.items()
        if not suffices(check)
    }


def _leads_to(plan: Plan, event: Event) -> EventType:
    """Returns the event's type, or for a hook's event the type of what that leads to.

    The start of `after` or `finally` counts as the plan's end. The completion of `before` counts as the
    opening of a wave if one is open already, as in a plan without waves, because its tenants then start.
    """
    if event.type is EventType.PLAN_HOOK_ENDED and plan.opened and not plan.directive:
        completes_before = (event.data["hook"], event.data["state"]) == (Hook.BEFORE, RunState.COMPLETED)
        return EventType.PLAN_WAVE_OPENED if completes_before else event.type
    if event.type is not EventType.PLAN_HOOK_STARTED:
        return event.type
    if event.data["hook"] == Hook.AFTER:
        return EventType.PLAN_COMPLETED
    return _END_EVENTS.get(event.data.get("status"), event.type)


def confirm_later(engine: Engine, record: PlanRecord) -> None:
    """Asks for the checks of a plan that has ended or waits for a person.

    If a server could not be read, the delay grows with the time since the plan's last Task ended.
    """
    plan = record.plan
    if not plan.stands_still or record.in_flight:
        return
    checks = {
        queue_name: Confirmation(record.stamp, error=check.error)
        for queue_name, check in record.confirmations.items()
        if not check.covers(record.moves)
    }
    if checks:
        failed = any(check.error for check in checks.values())
        delay = max(record.now - record.last_end, _LEAST_DELAY_MILLIS) if failed else 0
        engine.plans.ask_to_confirm(plan.id, checks, delay)


@dataclass(frozen=True)
class Confirmer:
    """Makes the checks that are due. Only a worker on the Tasks' queue is sure to have their connections."""

    engine: Engine
    find_losses: FindLosses

    def confirm_due(self, queue_names: Iterable[str]) -> None:
        for queue_name in queue_names:
            while plan_id := self.engine.plans.take_to_confirm(queue_name):
                self._confirm(plan_id, queue_name)

    def _confirm(self, plan_id: str, queue_name: str) -> None:
        record = self.engine.plans.get(plan_id)
        try:
            self._check_writes(record, queue_name)
            found = Confirmation(record.stamp, done=True)
        except StepError as error:
            found = Confirmation(record.stamp, error=str(error))
        except Outdated:
            found = Confirmation()
        self.engine.plans.confirm(plan_id, queue_name, found)

    def _check_writes(self, record: PlanRecord, queue_name: str) -> None:
        plan = record.plan
        definition = self.engine.plans.definition(plan.id)
        going = plan.goes_forward and not plan.stands_still and not plan.stop_reason(record.tally)
        opens_a_wave = going and 0 < plan.opened < len(plan.waves)
        first = plan.waves[plan.opened - 1].start if opens_a_wave else 0
        briefs = (
            brief
            for brief in self.engine.tasks.briefs(plan.id, range(first, record.reach))
            if brief.queue_name == queue_name
        )
        while chunk := list(islice(briefs, _CHUNK)):
            ids = [task_id(plan.id, brief.position) for brief in chunk if brief.status in _SUCCESSES]
            self._check_tasks(record, definition, list(self.engine.tasks.read(ids)))
        for hook, stored in record.hooks.items():
            if hook in STEP_HOOKS and stored.task.queue == queue_name:
                self._check_tasks(record, definition.of_hook(hook), [stored])

    def _check_tasks(
        self, record: PlanRecord, definition: PlanDefinition, tasks: Sequence[TaskRecord]
    ) -> None:
        stages = [stage.name for stage in definition.stages]
        for status in _SUCCESSES:
            if before := {stored.task.id: stored for stored in tasks if stored.task.status is status}:
                journals = {
                    id: _relied_on(before[id].task, journal, stages)
                    for id, journal in self.engine.tasks.journals(list(before)).items()
                }
                losses = self.find_losses(record.plan.id, journals, status is TaskStatus.ROLLED_BACK)
                self._fail_tasks(record, definition, [(before[id], *loss) for id, loss in losses.items()])

    def _fail_tasks(
        self, record: PlanRecord, definition: PlanDefinition, losses: Sequence[tuple[TaskRecord, int, str]]
    ) -> None:
        plan, stages, amendments = record.plan, [stage.name for stage in definition.stages], []
        for before, stage, message in losses:
            task = before.task.copy()
            if task.undo:
                task.lose_write(Failure(FailureType.ROLLBACK, _LOST, message, "rollback"), [], record.now)
            else:
                failure = Failure(FailureType.INFRASTRUCTURE, _LOST, message, stages[stage])
                task.lose_write(failure, stages[:stage], record.now)
                # Tenants may have built on a hook since, so it stays until a person decides.
                obey(task, record.now, undo_failure=plan.on_failure is not OnFailure.KEEP and not task.hook)
            amendments.append(
                Amendment(task, before, QueueState.ENDED if task.status.ended else QueueState.READY)
            )
        if not amendments:
            return
        request = Request(Action.UPDATE, POLICY, record.now, "a target has lost writes")
        if amendments[0].task.hook is Hook.FINALLY:
            reopen_at_finally(plan, record.tally, request)
        elif plan.status.ended or plan.hooks.ending:
            reopen(plan, record.tally, request)
        # A Task that this skips has changed meanwhile, which makes the plan ask for another check.
        self.engine.plans.amend(record, amendments)


def _relied_on(task: Task, journal: list[JournalEntry], stages: Sequence[str]) -> list[JournalEntry]:
    """Leaves out the entries of stages that the latest run skipped, which an earlier run may have written."""
    if task.undo or not task.checkpoint:
        return journal
    return [
        entry
        for entry in journal
        if entry.stage < 0 or stages[entry.stage] not in task.checkpoint.skipped_stages
    ]
