"""Submits or retries the plan of an execution.

A worker does this, not the beat, because it may take long and need the workers' secrets. The plan is
submitted held, with the execution's id as its idempotency key, and is started only once the execution has
recorded it. So an attempt is safe to make twice, and to cut off at any point.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from executor.domain import limits
from executor.domain.errors import BadInput, NotFound, Refused
from executor.domain.events import Millis
from executor.domain.plan import Plan
from executor.domain.request import Action
from executor.domain.schedule.attempts import AttemptResult, adopt, begin_reopening, conclude, is_too_late
from executor.domain.schedule.control import Asked
from executor.domain.schedule.execution import Execution, schedule_id_of
from executor.domain.schedule.state import Schedule
from executor.domain.source import Source
from executor.domain.states import PlanStatus
from executor.domain.values import snake_case
from executor.engine import actions
from executor.engine.selection import Selection, select
from executor.engine.submit import Submitter, submit
from executor.planfile.checks.plan import CheckedPlan
from executor.planfile.checks.selection import Narrowing
from executor.planfile.selectors import NothingBehind
from executor.schedules.engine import ScheduleEngine
from executor.schedules.follow import NOT_RETRIED, ask_plan, can_retry, follow, requester_of, stored
from executor.schedules.manage import change
from executor.schedules.work import firing_of

log = logging.getLogger(__name__)
Check = Callable[[Source, Narrowing], CheckedPlan]


class PlanAttempt:
    def __init__(self, engine: ScheduleEngine, execution_id: str, retry_count: int) -> None:
        self._engine, self._id, self._retry_count = engine, execution_id, retry_count
        self._by, self._key = requester_of(execution_id), f"schedule:{execution_id}"
        # The error with which this has ended the attempt, if any.
        self.error: str | None = None

    def make(self, check: Check) -> str | None:
        """Submits or retries the plan, if the execution still waits for that. Returns the plan's id."""
        schedule = self._change(self._begin)
        if schedule and (execution := self._waiting_execution(schedule)):
            try:
                plan_id = self._retry(execution) or self._submit(schedule, execution, check)
            except NothingBehind as nothing:
                said = str(nothing)
                return self._end(lambda execution, now: AttemptResult(now, said))
            except (BadInput, Refused) as error:
                return self.fail(str(error), final=execution.plan_id is not None)
            self._change(partial(self._hand_over, plan_id))
        return self._finish()

    def fail(self, why: str, *, final: bool) -> str | None:
        """Records that the attempt could not be made. Returns the plan's id, if there is a plan."""
        error = " ".join(why.split())[: limits.REASON_LENGTH]
        return self._end(lambda execution, now: AttemptResult(now, execution.result, error, final))

    def _end(self, outcome: Callable[[Execution, Millis], AttemptResult]) -> str | None:
        """Ends an attempt that has submitted or reopened no plan."""

        def decide(schedule: Schedule, now: Millis) -> None:
            self.error = None
            if not (execution := self._waiting_execution(schedule)):
                return
            if plan := self._plan_if_begun(execution):
                # An earlier try has submitted or reopened the plan, so the plan's own outcome decides.
                adopt(schedule, execution, plan.id, now)
            else:
                conclude(schedule, execution, result := outcome(execution, now), now)
                self.error = result.error

        self._change(decide)
        return self._finish()

    def _begin(self, schedule: Schedule, now: Millis) -> None:
        """Records a retry on the execution before it is made, so that one which is cut off is known."""
        self.error = None
        follow(self._engine, schedule, now)
        if not (execution := self._waiting_execution(schedule)) or not execution.plan_id:
            return
        late = is_too_late(schedule, execution, now) or execution.is_overdue(now)
        if not execution.reopening:
            begin_reopening(schedule, execution, now)
        elif late and not self._plan_if_begun(execution):
            self.error = error = f"{execution.error} (not retried: its worker was lost)"
            conclude(schedule, execution, AttemptResult(now, execution.result, error, final=True), now)

    def _hand_over(self, plan_id: str, schedule: Schedule, now: Millis) -> None:
        """Records the plan on the execution, which follows it from then on."""
        execution = schedule.execution(self._id)
        if execution and (execution.plan_id is None or self._waiting_execution(schedule)):
            adopt(schedule, execution, plan_id, now)

    def _waiting_execution(self, schedule: Schedule) -> Execution | None:
        """Returns the execution, if it still waits for a worker to make this very attempt."""
        execution = schedule.execution(self._id)
        return (
            execution
            if execution and execution.awaits_worker and execution.retry_count == self._retry_count
            else None
        )

    def _submit(self, schedule: Schedule, execution: Execution, check: Check) -> str:
        """Submits the plan held, so that it touches no tenant unless the execution still wants it."""
        if earlier := self._engine.plans.keyed(self._key):
            return earlier[0]
        if (plan := self._engine.schedules.plan(schedule.id)) is None:
            raise Refused("the schedule no longer has a plan")
        if priority := schedule.spec.priority:
            plan = {key: value for key, value in plan.items() if snake_case(key) != "priority"}
            plan["priority"] = priority
        firing = firing_of(schedule.spec, execution.scheduled_for)
        # A misspelt id fails the first firing. One that a firing has matched may have left the list since.
        narrowing = Narrowing(
            read_behind=self._engine.versions.behind,
            list_has_changed=schedule.plan_has_passed,
            never_back=True,
        )
        checked = check(Source(plan, firing=firing, ids_chosen=True), narrowing)
        for warning in checked.selection_warnings:
            log.warning("Execution %s: %s", self._id, warning)
        who = Submitter(self._by, schedule.spec.account or "schedules")
        return submit(self._engine, checked, self._key, who, hold=True)

    def _retry(self, execution: Execution) -> str | None:
        if (plan_id := execution.plan_id) and can_retry(self._engine.plans.get(plan_id)):
            reason = f"retry {execution.retry_count} of execution {self._id}"
            request = actions.ask(self._engine, Action.RETRY, self._by, reason)
            actions.retry_failed_by(
                self._engine, self._safe_to_retry(plan_id), request, execution.attempt_at or 0
            )
        return plan_id

    def _safe_to_retry(self, plan_id: str) -> Selection:
        """Leaves out the Tasks that need a person. One with an unknown outcome must not be repeated."""
        whole = select(self._engine, plan_id)
        briefs = self._engine.tasks.briefs(plan_id, whole.positions)
        known = [brief.position for brief in briefs if not brief.cause or brief.cause[0] not in NOT_RETRIED]
        return replace(whole, positions=known)

    def _finish(self) -> str | None:
        """Starts a held plan that its execution has recorded, or cancels it if the execution has ended."""
        self._change(partial(follow, self._engine))
        plan = self._plan()
        if plan and plan.status is PlanStatus.READY and not stored(self._engine, self._id):
            reason = f"execution {self._id} had ended"
            ask_plan(self._engine, plan.id, actions.ask(self._engine, Action.CANCEL, self._by, reason))
        return plan.id if plan else None

    def _plan_if_begun(self, execution: Execution) -> Plan | None:
        """Returns the plan, if it has been submitted or reopened since the attempt began."""
        plan = self._plan()
        if plan and (plan.ended_at is None or plan.ended_at > (execution.attempt_at or 0)):
            return plan
        return None

    def _plan(self) -> Plan | None:
        keyed = self._engine.plans.keyed(self._key)
        return self._engine.plans.get(keyed[0]).plan if keyed else None

    def _change(self, decide: Callable[[Schedule, Millis], None]) -> Schedule | None:
        def decide_at_ledger_time(schedule: Schedule, asked: Asked) -> None:
            decide(schedule, asked.at)

        try:
            return change(self._engine, schedule_id_of(self._id), decide_at_ledger_time, self._by)
        except NotFound:
            return None
