"""Describes a plan by the Tasks that a limited caller may see."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from executor.domain.plan import Tally
from executor.domain.task import task_id
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.ledger.task_record import Brief
from executor.status.blockers import waits_of_the_whole
from executor.status.plans import describe_plan, describe_wave, shown_counts
from executor.status.views import CauseView, PlanView


def describe_part(ledger: Ledger, record: PlanRecord, positions: Sequence[int]) -> PlanView:
    plan, whole = record.plan, describe_plan(ledger, record)
    briefs = list(ledger.tasks.briefs(plan.id, positions))
    tally = Tally(Counter(counter for brief in briefs for counter in brief.counters))
    part = replace(record, tally=tally, queue_states=Counter((brief.queue_state, "") for brief in briefs))
    sizes = Counter(brief.wave for brief in briefs)
    queues = {
        record.partition(queue_name, undo=False).queue
        for queue_name in {brief.queue_name for brief in briefs}
    }
    waves = [
        describe_wave(record, index).model_copy(
            update={
                "total": sizes[index],
                "counts": shown_counts(part, [index]),
                "skipped": tally.skipped([index]),
                "not_undone": tally.not_undone([index]),
                "failed": tally.failed(index),
            }
        )
        for index, wave in enumerate(plan.waves)
        if wave.name is not None
    ]
    own = {
        "partial": True,
        "total": len(briefs),
        "counts": shown_counts(part, plan.all_waves),
        "waves": waves,
        "waiting_for": None if plan.status.ended else "; ".join(waits_of_the_whole(part)) or None,
        "actions": [],
        "touches": {},
        "blocked_by": [],
        "held": tally.held(plan.all_waves),
        "in_flight": part.in_flight,
        "over_budget": whole.over_budget and "more failed than max_failures allows",
        "unserved": [queue for queue in whole.unserved if queue in queues],
        "failures": _causes(ledger, plan.id, briefs),
        "not_undone": tally.not_undone(plan.all_waves),
        "skipped": tally.skipped(plan.all_waves),
        "superseded": tally.superseded,
        "dropped": tally.dropped,
        "seconds_left": None,
    }
    return whole.model_copy(update=own)


def _causes(ledger: Ledger, plan_id: str, briefs: Sequence[Brief]) -> list[CauseView]:
    counts = Counter(brief.cause for brief in briefs)
    firsts = {brief.cause: task_id(plan_id, brief.position) for brief in reversed(briefs) if brief.cause}
    tasks = {record.task.id: record.task for record in ledger.tasks.read(firsts.values())}
    return [
        CauseView(
            code=cause[0],
            stage=cause[1],
            count=count,
            tenant=task.tenant_id,
            message=task.latest_failure.message if task.latest_failure else task.reason or "",
        )
        for cause, count in counts.most_common()
        if cause and (task := tasks.get(firsts[cause]))
    ]
