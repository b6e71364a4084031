"""Submits or retries an execution's plan.

This is a worker's job: it may take long, and need the workers' secrets. It is safe to do twice, and to cut
off anywhere.
"""

from collections.abc import Callable

from executor.application.checking.plan import CheckedPlan
from executor.application.checking.source import Source
from executor.application.control import actions
from executor.application.control.selection import select
from executor.application.ports import Ports
from executor.application.schedules.check import firing_of
from executor.application.schedules.follow import ask_plan, asker, can_retry, follow
from executor.application.schedules.manage import change
from executor.application.submit import submit
from executor.domain import limits
from executor.domain.errors import BadInput, NotFound, Refused
from executor.domain.events import Millis
from executor.domain.request import Action
from executor.domain.schedule.attempts import Outcome, adopt, conclude, settle
from executor.domain.schedule.control import Asked
from executor.domain.schedule.execution import Execution, schedule_id_of
from executor.domain.schedule.state import Schedule
from executor.domain.states import PlanStatus
from executor.domain.values import snake_case

Check = Callable[[Source], CheckedPlan]


class PlanAttempt:
    def __init__(self, ports: Ports, execution_id: str, retry_count: int) -> None:
        self._ports, self._id, self._retry_count = ports, execution_id, retry_count
        self._by, self._key = asker(execution_id), f"schedule:{execution_id}"

    def make(self, check: Check) -> str | None:
        """Returns the plan's id."""
        schedule = self._change(lambda schedule, now: follow(self._ports, schedule, now))
        if not schedule or not (execution := self._wanted(schedule)):
            return self._withdraw(reopened=False)
        try:
            plan_id = self._retry(execution) or self._submit(schedule, execution, check)
        except (BadInput, Refused) as error:
            self.fail(str(error), final=execution.plan_id is not None)
            return execution.plan_id

        def hand_over(schedule: Schedule, now: Millis) -> None:
            if wanted := self._wanted(schedule):
                adopt(schedule, wanted, plan_id, now)

        self._change(hand_over)
        # This starts the plan, now that the execution answers for it.
        self._change(lambda schedule, now: follow(self._ports, schedule, now))
        return self._withdraw(reopened=execution.plan_id is not None)

    def fail(self, why: str, *, final: bool) -> None:
        def decide(schedule: Schedule, now: Millis) -> None:
            if execution := self._wanted(schedule):
                error = " ".join(why.split())[: limits.REASON_LENGTH]
                conclude(schedule, execution, Outcome(now, execution.result, error, final), now)
                settle(schedule, now)

        self._change(decide)
        self._withdraw(reopened=False)

    def _wanted(self, schedule: Schedule) -> Execution | None:
        it = schedule.execution(self._id)
        return it if it and it.awaits_worker and it.retry_count == self._retry_count else None

    def _submit(self, schedule: Schedule, execution: Execution, check: Check) -> str:
        """Held, so that it touches no tenant unless the execution still wants it."""
        if earlier := self._ports.plans.keyed(self._key):
            return earlier[0]
        if (plan := self._ports.schedules.plan(schedule.id)) is None:
            raise Refused("the schedule no longer has a plan")
        if priority := schedule.spec.priority:
            plan = {key: it for key, it in plan.items() if snake_case(key) != "priority"} | {
                "priority": priority
            }
        checked = check(Source(plan, firing=firing_of(schedule.spec, execution.scheduled_for)))
        return submit(self._ports, checked, self._key, self._by, hold=True)

    def _retry(self, execution: Execution) -> str | None:
        if execution.plan_id:
            record = self._ports.plans.get(execution.plan_id)
            # If it has ended since this attempt began, the retry has been made.
            if can_retry(record) and (record.plan.ended_at or 0) <= (execution.attempt_at or 0):
                reason = f"retry {execution.retry_count} of execution {self._id}"
                request = actions.ask(self._ports, Action.RETRY, self._by, reason)
                actions.act(self._ports, select(self._ports, execution.plan_id), request)
        return execution.plan_id

    def _withdraw(self, *, reopened: bool) -> str | None:
        """Cancel a plan that was submitted or reopened for an execution that has ended meanwhile."""
        if not (keyed := self._ports.plans.keyed(self._key)):
            return None
        plan_id, found = keyed[0], self._ports.schedules.read([schedule_id_of(self._id)])
        wanted = any(schedule.execution(self._id) for schedule in found.schedules)
        if not wanted and (reopened or self._ports.plans.get(plan_id).plan.status is PlanStatus.READY):
            reason = f"execution {self._id} had ended"
            ask_plan(self._ports, plan_id, actions.ask(self._ports, Action.CANCEL, self._by, reason))
        return plan_id

    def _change(self, decide: Callable[[Schedule, Millis], None]) -> Schedule | None:
        def at_its_time(schedule: Schedule, asked: Asked) -> None:
            decide(schedule, asked.at)

        try:
            return change(self._ports, schedule_id_of(self._id), at_its_time, self._by)
        except NotFound:
            return None
