"""Checks that the run covered every kind of fault and work, because a quiet run proves nothing."""

from collections import Counter

from chaos.checker.verdict import Rule, Verdict
from chaos.evidence import Evidence, Kind
from chaos.operator import ACTIONS

_OVERTAKEN = "effects listed, that took effect after the rollback"
_MIGRATED = [
    f"{kind} {how}" for kind in ("sql steps", "index builds", "commands") for how in ("run", "undone")
]
_MUST_BE_SEEN = (
    "Tasks rolled back",
    "values restored",
    "requests undone",
    "acks run",
    "acks undone",
    "Celery tasks run",
    "Celery tasks undone",
    "custom steps run",
    "custom steps undone",
    "custom steps listed, whose undo a deploy removed",
    "Tasks superseded by a newer version",
    "send_task requests accepted",
    "plans stopped by a gate",
    "waves passed by a gate",
    "windows overridden",
    "starts that filled max_concurrency",
    "starts that filled max_concurrency_per",
)


def check_vacuity(evidence: Evidence, verdict: Verdict, faults: int, tenants: int) -> None:
    """Fails the run for each thing that it lacked.

    `verdict` must already have the other rules' results. `faults` and `tenants` are the numbers asked for.
    """
    kinds = Counter(fault.kind for fault in evidence.faults)
    named = {tenant for submission in evidence.diary.submissions for tenant in submission.tenants}
    had = {
        f"{faults} faults": kinds.total() >= faults,
        f"plans for {tenants} tenants": len(named) >= tenants,
        "a freeze": bool(evidence.freezes),
        "a lost worker": "TaskWorkerLost" in _event_types(evidence),
        **{f"the fault '{kind}'": kind in kinds for kind in Kind},
        **{what: verdict.seen[what] > 0 for what in ("firings run", _OVERTAKEN)},
    }
    for what in [*(what for what, present in had.items() if not present), *lacking_work(evidence, verdict)]:
        verdict.fail(Rule.VACUOUS, f"it lacked {what}")


def lacking_work(evidence: Evidence, verdict: Verdict) -> list[str]:
    """Returns what the run has not covered yet, and can still cover once the faults are over."""
    acts = {act.name for act in evidence.diary.acts if act.confirmed}
    pools = {str(request.worker).partition("-")[0] for request in evidence.requests}
    had = {
        "a plan that waited for another's tenant": bool(evidence.diary.blocked),
        "a wave": "PlanWaveOpened" in _event_types(evidence),
        **{f"the action '{name}'": name in acts for name in ACTIONS},
        **{f"work on {pool}": pool in pools for pool in ("default", "prefork")},
        **{what: verdict.seen[what] > 0 for what in (*_MUST_BE_SEEN, *_MIGRATED)},
    }
    return [what for what, present in had.items() if not present]


def _event_types(evidence: Evidence) -> set[str]:
    return {event.type for plan in evidence.plans for event in plan.events}
