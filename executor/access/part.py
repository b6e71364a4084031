"""Describes a plan to a caller whose limits cover only some of its Tasks.

This file is an allow-list. It builds each view field by field, and never as a copy of the whole plan's view.
So a new field keeps its default for such a caller, until someone adds it here.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from executor.domain.plan import Tally
from executor.domain.task import task_id
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.ledger.queue_state import QueueState
from executor.ledger.task_record import Brief
from executor.status.closures import pending_of
from executor.status.plan_blockers import plan_wide_blockers, required_versions
from executor.status.plans import describe_plan, describe_wave, shown_counts
from executor.status.task_blockers import OVER_BUDGET
from executor.status.views import CauseView, PlanView, WaveView
from executor.status.wording import plan_waiting_for


def describe_part(ledger: Ledger, record: PlanRecord, positions: Sequence[int]) -> PlanView:
    """Describes the plan with the figures of the Tasks at `positions` alone."""
    plan, whole = record.plan, describe_plan(ledger, record)
    briefs = list(ledger.tasks.briefs(plan.id, positions))
    tally = Tally(Counter(counter for brief in briefs for counter in brief.counters))
    part = replace(record, tally=tally, queue_states=_queue_states(ledger, record, briefs))
    wave_sizes = Counter(brief.wave for brief in briefs)
    queue_names = {brief.queue_name for brief in briefs}
    queues = {record.partition(queue_name, undo=False).queue for queue_name in queue_names}
    pending = pending_of(ledger, part, briefs)
    blockers = (
        []
        if plan.status.ended
        else [*plan_wide_blockers(part), *pending.blockers(), *required_versions(part)]
    )
    return PlanView(
        partial=True,
        # These describe the plan itself, and name no tenant.
        id=whole.id,
        name=whole.name,
        version=whole.version,
        status=whole.status,
        state=whole.state,
        needs_person=whole.needs_person,
        rollback_begun=whole.rollback_begun,
        max_concurrency=whole.max_concurrency,
        max_concurrency_per=whole.max_concurrency_per,
        rate=whole.rate,
        max_failures=whole.max_failures,
        priority=whole.priority,
        submitter=whole.submitter,
        beyond_undo=whole.beyond_undo,
        created_at=whole.created_at,
        updated_at=whole.updated_at,
        ended_at=whole.ended_at,
        seconds_worked=whole.seconds_worked,
        # These cover the caller's Tasks alone.
        total=len(briefs),
        counts=shown_counts(part, plan.all_waves),
        waves=[
            _describe_wave(record, part, index, wave_sizes[index])
            for index, wave in enumerate(plan.waves)
            if wave.name is not None
        ],
        blockers=blockers,
        windows=pending.windows,
        waiting_for=plan_waiting_for(blockers),
        held=tally.held(plan.all_waves),
        in_flight=part.in_flight,
        unserved=[queue for queue in whole.unserved if queue in queues],
        failures=_describe_causes(ledger, plan.id, briefs),
        not_undone=tally.not_undone(plan.all_waves),
        leaves_effects=bool(tally.not_undone(plan.all_waves)),
        skipped=tally.skipped(plan.all_waves),
        superseded=tally.superseded,
        dropped=tally.dropped,
        # The real values of these would tell of other tenants, or of actions that the caller may not take.
        over_budget=whole.over_budget and OVER_BUDGET,
        stopped_by=whole.stopped_by and "a gate, or steps of the whole plan, have failed",
        actions=[],
        touches={},
        blocked_by=[],
        seconds_left=None,
        forecast=None,
    )


def _queue_states(
    ledger: Ledger, record: PlanRecord, briefs: Sequence[Brief]
) -> Counter[tuple[QueueState, str]]:
    """Counts the Tasks by queue state. Only those that wait for a required version are given a reason."""
    reasons = {}
    if any(record.reasons_in(QueueState.ASLEEP)):
        ids = (
            task_id(record.plan.id, brief.position)
            for brief in briefs
            if brief.queue_state is QueueState.ASLEEP
        )
        reasons = {stored.task.tenant_id: stored.why or "" for stored in ledger.tasks.read(ids)}
    return Counter((brief.queue_state, reasons.get(brief.tenant, "")) for brief in briefs)


def _describe_wave(record: PlanRecord, part: PlanRecord, index: int, size: int) -> WaveView:
    """Takes the wave's state from the whole plan's `record`, and its figures from the caller's `part`."""
    whole = describe_wave(record, index)
    return WaveView(
        name=whole.name,
        state=whole.state,
        max_failures=whole.max_failures,
        baking_until=whole.baking_until,
        total=size,
        counts=shown_counts(part, [index]),
        skipped=part.tally.skipped([index]),
        not_undone=part.tally.not_undone([index]),
        failed=part.tally.failed(index),
    )


def _describe_causes(ledger: Ledger, plan_id: str, briefs: Sequence[Brief]) -> list[CauseView]:
    """Groups the Tasks by why they failed or were skipped. A group's first Task is its example."""
    counts = Counter(brief.cause for brief in briefs if brief.cause)
    example_ids = {brief.cause: task_id(plan_id, brief.position) for brief in reversed(briefs) if brief.cause}
    examples = {record.task.id: record for record in ledger.tasks.read(example_ids.values())}
    causes = []
    for (code, stage), count in counts.most_common():
        if example := examples.get(example_ids[code, stage]):
            task = example.task
            message = task.latest_failure.message if task.latest_failure else task.reason or ""
            causes.append(
                CauseView(
                    code=code,
                    stage=stage,
                    count=count,
                    tenant=task.tenant_id,
                    message=message,
                    has_log=example.has_log,
                )
            )
    return causes
