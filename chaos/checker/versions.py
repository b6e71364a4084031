"""Checks that no plan overwrites a newer one of the same scope or, without a scope, of the same name."""

import math
from collections import defaultdict
from collections.abc import Mapping

from chaos.checker.history import History, Window
from chaos.checker.verdict import Rule, Verdict
from chaos.evidence import Evidence, Hit, PlanRecord
from chaos.plans import RACING


def check_versions(
    evidence: Evidence, histories: Mapping[tuple[str, str], History], verdict: Verdict
) -> None:
    order = {plan.view.id: number for number, plan in enumerate(evidence.plans)}
    changes: dict[tuple[str, str], list[tuple[Hit, Window]]] = defaultdict(list)
    for plan in evidence.plans:
        family = _family(plan)
        for task in plan.tasks:
            hits = histories[plan.view.id, task.tenant].hits
            changes[family, task.tenant] += [
                (hit, window) for hit, window in hits if not hit.undoes and hit.effective_at < math.inf
            ]
            if task.superseded_by:
                by = "a newer version" if plan.view.name == RACING else "a plan of their scope"
                verdict.seen[f"Tasks superseded by {by}"] += 1
    for (_, tenant), tenant_hits in changes.items():
        # When each plan last changed the tenant.
        latest: dict[str, float] = {}
        for hit, window in sorted(tenant_hits, key=lambda pair: pair[0].at):
            newer = [
                plan
                for plan, at in latest.items()
                if order[plan] > order[hit.plan]
                and not any(at <= undone <= hit.at for undone in histories[plan, tenant].rolled_back)
            ]
            if newer and window.forced:
                verdict.excused["older version: retry --force"] += 1
            elif newer:
                verdict.fail(Rule.VERSION, f"{hit} overwrote the newer plan {newer[0]}")
            latest[hit.plan] = hit.at


def _family(plan: PlanRecord) -> str:
    spec = next(event.data["spec"] for event in plan.events if event.type == "PlanCreated")
    return f"name {plan.view.name}" if spec["scope"] == "default" else f"scope {spec['scope']}"
