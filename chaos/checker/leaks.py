"""Lists the keys that may remain in the ledger once every plan has ended. Any other key is a leak."""

import re
from collections.abc import Mapping, Sequence

from chaos.checker.verdict import Rule, Verdict
from chaos.evidence import Evidence
from executor import PlanView

_SHARED = re.compile(
    r"""_kombu\.binding.* | executor:(
        plans | ids | dead | census | metrics | sweeps | fleet | catalog | quotas | beat | feed | progress
        | freezes(:rules)? | secret_keys | requests:wakeups | (name|archived|key|tenant|changed):.*
        | (undo:)?workers(:concurrency)? | workers:format-\d+ | audit(:head|:open)?
        | schedule:[^:]+(:plan|:history)? | schedules:(all|ids|identities|stats|(status|name):.*)
        | subscriptions | subscription:[^:]+ | tenants | versions:.*
    )""",
    re.VERBOSE,
)
# These keys are deleted with their plan, when its retention ends.
_OF_A_PLAN = re.compile(
    r"""executor:(?: (?:task|journal|log):(\w+)-\d+(?::index)?
        | plan:(\w+)(?:
            :(?:change|confirmations|events|logs|counts|places|causes|examples|openings|(?:undo:)?class:.*)
        )?
    )""",
    re.VERBOSE,
)
_OF_UNTOUCHED_TASKS = re.compile(r"executor:plan:(\w+):(?:ready|held|aside:.*|asleep(?::.*)?)")


def leaked(keys: Mapping[str, bool], plans: Sequence[PlanView]) -> list[str]:
    kept = {plan.id for plan in plans}
    stopped = {plan.id for plan in plans if not all(status.ended for status in plan.counts)}

    def may_stay(key: str, expires: bool) -> bool:
        if found := _OF_A_PLAN.fullmatch(key):
            return (found[1] or found[2]) in kept
        if found := _OF_UNTOUCHED_TASKS.fullmatch(key):
            return found[1] in stopped
        return bool(_SHARED.fullmatch(key)) or (expires and not key.startswith("executor:lock:"))

    return sorted(key for key, expires in keys.items() if not may_stay(key, expires))


def check_leaks(evidence: Evidence, verdict: Verdict) -> None:
    views = [plan.view for plan in (*evidence.plans, *evidence.migrations, *evidence.guarded)]
    for key in leaked(evidence.keys, views):
        verdict.fail(Rule.LEAK, f"the key {key} is left")
    for view in views:
        if view.in_flight:
            verdict.fail(Rule.LEAK, f"plan {view.id} still has {view.in_flight} slots in use")
