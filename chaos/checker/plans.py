"""Every accepted plan and every firing exists once, has ended, and did what the ledger says."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime

from chaos.checker.history import History
from chaos.checker.verdict import Rule, Verdict
from chaos.evidence import Evidence, ScheduleRecord
from executor import ExecutionStatus


def check_submissions(evidence: Evidence, verdict: Verdict) -> None:
    tenants = {it.view.id: sorted(task.tenant for task in it.tasks) for it in evidence.plans}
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
        ids[request.change].add(request.plan)
    for change, own in ids.items():
        if len(own) > 1:
            verdict.fail(Rule.ONCE, f"{change} has the plans {', '.join(sorted(own))}")


def check_endings(evidence: Evidence, histories: Mapping[tuple[str, str], History], verdict: Verdict) -> None:
    for plan in evidence.plans:
        view, unended = plan.view, [it for it in plan.tasks if not it.status.ended]
        if not view.status.ended:
            verdict.fail(
                Rule.STUCK, f"plan {view.id} is still {view.status}, waiting for: {view.waiting_for}"
            )
        # Only a passed budget leaves Tasks behind, and only untouched ones.
        elif left := [it for it in unended if not view.over_budget or histories[view.id, it.tenant].hits]:
            verdict.fail(Rule.STUCK, f"plan {view.id} has ended, and Task {left[0].id} is {left[0].status}")
        if not plan.replay.consistent:
            verdict.fail(
                Rule.REPLAY, f"plan {view.id} differs from its events: {plan.replay.differences[:3]}"
            )


def check_firings(evidence: Evidence, verdict: Verdict) -> None:
    plans = {it.view.id: it.view for it in evidence.plans}
    for schedule in evidence.schedules:
        _check_records(schedule, verdict)
        unclaimed = {it.id for it in plans.values() if it.name == schedule.name}
        for it in schedule.executions:
            plan = plans.get(it.plan_id or "")
            unclaimed -= {it.plan_id}
            if not it.status.ended:
                verdict.fail(Rule.STUCK, f"execution {it.id} is still {it.status}")
            elif plan and datetime.fromisoformat(plan.version) == it.scheduled_for:
                verdict.seen["firings run"] += 1
            elif not (schedule.may_skip and it.status is ExecutionStatus.SKIPPED):
                verdict.fail(
                    Rule.LOST, f"execution {it.id} is {it.status} with no plan of its own: {it.error}"
                )
        for plan_id in unclaimed:
            verdict.fail(Rule.ONCE, f"plan {plan_id} belongs to no firing of {schedule.name}")


def _check_records(schedule: ScheduleRecord, verdict: Verdict) -> None:
    """A record of skipped firings covers a range of them."""
    ranges = [
        (it.scheduled_for.timestamp(), (it.scheduled_until or it.scheduled_for).timestamp())
        for it in schedule.executions
    ]
    for due in sorted({*schedule.due, *(first for first, _ in ranges)}):
        records, wanted = sum(first <= due <= last for first, last in ranges), int(due in schedule.due)
        if records != wanted:
            at = datetime.fromtimestamp(due, UTC)
            why = f"{schedule.name} has {records} records for {at:%T}, not {wanted}"
            verdict.fail(Rule.ONCE if records else Rule.LOST, why)
