"""Checks that every accepted plan and every firing exists once, has ended, and matches its events."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime

from chaos.checker.history import History
from chaos.checker.verdict import Rule, Verdict
from chaos.evidence import Evidence, ScheduleRecord
from executor import ExecutionStatus


def check_submissions(evidence: Evidence, verdict: Verdict) -> None:
    tenants = {plan.view.id: sorted(task.tenant for task in plan.tasks) for plan in evidence.plans}
    ids = defaultdict(set)
    for submission in evidence.diary.submissions:
        ids[submission.key].update(submission.plan_ids)
        if not submission.plan_ids:
            verdict.fail(Rule.STUCK, f"{submission.key} was never accepted")
        elif tenants.get(submission.plan_ids[0]) != sorted(submission.tenants):
            verdict.fail(Rule.LOST, f"{submission.key} was accepted, and the ledger lacks it or some of it")
    for plan in evidence.plans:
        ids[f"{plan.view.name} {plan.view.version}"].add(plan.view.id)
    for request in evidence.requests:
        ids[request.label].add(request.plan)
    for label, plan_ids in ids.items():
        if len(plan_ids) > 1:
            verdict.fail(Rule.ONCE, f"{label} has the plans {', '.join(sorted(plan_ids))}")


def check_endings(evidence: Evidence, histories: Mapping[tuple[str, str], History], verdict: Verdict) -> None:
    for plan in evidence.plans:
        view, unended = plan.view, [task for task in plan.tasks if not task.status.ended]
        if not view.status.ended:
            verdict.fail(
                Rule.STUCK, f"plan {view.id} is still {view.status}, waiting for: {view.waiting_for}"
            )
        # Only a plan that is over its failure budget may leave Tasks unended, and only Tasks that have
        # reached no target.
        elif left := [
            task for task in unended if not view.over_budget or histories[view.id, task.tenant].hits
        ]:
            verdict.fail(Rule.STUCK, f"plan {view.id} has ended, and Task {left[0].id} is {left[0].status}")
        if not plan.replay.consistent:
            verdict.fail(
                Rule.REPLAY, f"plan {view.id} differs from its events: {plan.replay.differences[:3]}"
            )


def check_firings(evidence: Evidence, verdict: Verdict) -> None:
    plans = {plan.view.id: plan.view for plan in evidence.plans}
    for schedule in evidence.schedules:
        _check_records(schedule, verdict)
        unclaimed = {view.id for view in plans.values() if view.name == schedule.name}
        for execution in schedule.executions:
            plan = plans.get(execution.plan_id or "")
            unclaimed -= {execution.plan_id}
            if not execution.status.ended:
                verdict.fail(Rule.STUCK, f"execution {execution.id} is still {execution.status}")
            elif plan and datetime.fromisoformat(plan.version) == execution.scheduled_for:
                verdict.seen["firings run"] += 1
            elif not (schedule.may_skip and execution.status is ExecutionStatus.SKIPPED):
                why = f"execution {execution.id} is {execution.status} with no plan of its own"
                verdict.fail(Rule.LOST, f"{why}: {execution.error}")
        for plan_id in unclaimed:
            verdict.fail(Rule.ONCE, f"plan {plan_id} belongs to no firing of {schedule.name}")


def _check_records(schedule: ScheduleRecord, verdict: Verdict) -> None:
    """Checks that each due firing has exactly one record. A record of skipped firings covers a range."""
    ranges = [
        (
            execution.scheduled_for.timestamp(),
            (execution.scheduled_until or execution.scheduled_for).timestamp(),
        )
        for execution in schedule.executions
    ]
    for due in sorted({*schedule.due, *(first for first, _ in ranges)}):
        records, wanted = sum(first <= due <= last for first, last in ranges), int(due in schedule.due)
        if records != wanted:
            at = datetime.fromtimestamp(due, UTC)
            why = f"{schedule.name} has {records} records for {at:%T}, not {wanted}"
            verdict.fail(Rule.ONCE if records else Rule.LOST, why)
