"""Formats the report that a run prints."""

from collections import Counter
from collections.abc import Iterator, Mapping

from chaos.checker.verdict import Rule, Verdict
from chaos.evidence import Evidence

_EXAMPLES = 5


def report(evidence: Evidence, verdict: Verdict) -> Iterator[str]:
    events = Counter(event.type for plan in evidence.plans for event in plan.events)
    diary = evidence.diary
    yield from _table("Faults", Counter(fault.kind for fault in evidence.faults))
    yield from _table("Operator's actions", Counter(act.name for act in diary.acts if act.confirmed))
    yield from _table("Plans", Counter(plan.view.status for plan in evidence.plans))
    yield from _table("Tasks", Counter(task.status for plan in evidence.plans for task in plan.tasks))
    work = {
        "stages completed": events["TaskStageCompleted"],
        "stages that lost their worker": events["TaskWorkerLost"],
        "tenants reached": len({request.tenant for request in evidence.requests}),
        "requests logged": len(evidence.requests),
        "writes logged": len(evidence.writes),
        "submits repeated after an error": sum(submission.errors for submission in diary.submissions),
        "plans seen waiting for a tenant": len(diary.blocked),
    }
    yield from _table("Work", {**work, **verdict.seen}, total=False)
    yield from _table("Excused", verdict.excused)
    yield f"\nViolations: {len(verdict.violations):,}"
    for rule in Rule:
        cases = [why for broken, why in verdict.violations if broken is rule]
        yield f"  {len(cases):7,}  {rule}"
        yield from (f"           - {why}" for why in cases[:_EXAMPLES])


def _table(title: str, counts: Mapping[str, int], total: bool = True) -> Iterator[str]:
    yield f"\n{title}: {sum(counts.values()):,}" if total else f"\n{title}"
    yield from (f"  {number:7,}  {name}" for name, number in sorted(counts.items()))
