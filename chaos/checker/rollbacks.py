"""Checks that an undo restores exactly the earlier values, and runs each begun stage's `rollback` steps."""

from collections import defaultdict
from collections.abc import Mapping

from chaos.checker.history import TICK, History
from chaos.checker.verdict import Rule, Verdict
from chaos.evidence import Evidence, Hit, Request, Write
from chaos.plans import EFFECTS, UNDONE_BY_REQUEST
from executor import PlanStatus, TaskStatus

_UNDO_ORDER = ("own", "restore", "request")


def check_values(evidence: Evidence, histories: Mapping[tuple[str, str], History], verdict: Verdict) -> None:
    """Replays the store's log, and compares each restore with a journal that the checker keeps itself."""
    values: dict[str, str | None] = dict(evidence.values_before)
    # The values that each Task found at each location. A forced retry may find a second value, which a later
    # plan wrote.
    journals: dict[tuple[str, str], dict[str, list[str | None]]] = defaultdict(dict)
    forced = _forced_restores(histories)
    # The timeline has each write, and a (plan id, tenant) for the end of each rollback.
    timeline: list[tuple[float, Write | tuple[str, str]]] = [(write.at, write) for write in evidence.writes]
    timeline += [(at + TICK, task) for task, history in histories.items() for at in history.rolled_back]
    for _, entry in sorted(timeline, key=lambda pair: pair[0]):
        if not isinstance(entry, Write):
            plan_id, tenant = entry
            verdict.seen["Tasks rolled back"] += 1
            for location, before in journals.pop(entry, {}).items():
                if values[location] not in before:
                    why = f"plan {plan_id} is rolled back on {tenant}, and did not restore {location}"
                    verdict.fail(Rule.ROLLBACK, why)
            continue
        journal, found = journals[entry.plan, entry.tenant], values.get(entry.location)
        values[entry.location] = entry.value
        own = entry.location in journal and str(found).startswith(entry.plan)
        if not entry.undoes:
            journal.setdefault(entry.location, []).extend([] if own else [found])
        elif not own and entry in forced:
            verdict.excused["another plan's value replaced: rollback --force"] += 1
        elif not own:
            verdict.fail(Rule.ROLLBACK, f"{entry} replaced {found!r}, which is not that plan's")
        elif entry.value not in journal[entry.location]:
            verdict.fail(
                Rule.ROLLBACK, f"{entry} put back {entry.value!r}, not {journal[entry.location][-1]!r}"
            )
        else:
            verdict.seen["values restored"] += 1
    for location in sorted(values.keys() | evidence.values_after.keys()):
        if (final := evidence.values_after.get(location)) != values.get(location):
            verdict.fail(
                Rule.ROLLBACK,
                f"{location} contains {final!r}, and its log ends with {values.get(location)!r}",
            )


def _forced_restores(histories: Mapping[tuple[str, str], History]) -> set[Hit]:
    hits = (pair for history in histories.values() for pair in history.hits)
    return {hit for hit, window in hits if window.forced and hit.step == "restore"}


def check_undos(evidence: Evidence, histories: Mapping[tuple[str, str], History], verdict: Verdict) -> None:
    overruled = {hit.tenant for hit in _forced_restores(histories)}
    for plan in evidence.plans:
        for task in plan.tasks:
            history, since = histories[task.plan_id, task.tenant], 0.0
            for at in history.rolled_back:
                if fault := _fault_in_undo([hit for hit, _ in history.hits if since < hit.at <= at + TICK]):
                    verdict.fail(Rule.ROLLBACK, f"Task {task.id} was rolled back at {at:.3f}, but {fault}")
                since = at + TICK
            undone = plan.view.status is PlanStatus.ROLLED_BACK or task.status is TaskStatus.ROLLED_BACK
            if undone and (remaining := [hit for hit, _ in history.hits if hit.at > since]):
                verdict.fail(
                    Rule.ROLLBACK, f"{remaining[0]} was not undone, but its Task or plan is ROLLED_BACK"
                )
        # No undo should find its value changed: only plans write to the store, and plans of one scope are
        # kept apart unless a rollback is forced.
        for event in (event for event in plan.events if event.tenant not in overruled):
            if event.type == "TaskRollbackFailed" and event.data["failure"]["code"] == "CHANGED":
                verdict.fail(Rule.ROLLBACK, f"Task {event.task_id} found a value changed by someone else")


def _fault_in_undo(hits: list[Hit]) -> str | None:
    begun = {hit.stage for hit in hits if not hit.undoes}
    told = {hit.stage for hit in hits if hit.undoes and isinstance(hit, Request) and hit.succeeded}
    if untold := begun.intersection(UNDONE_BY_REQUEST) - told:
        return f"the `rollback` steps of {min(untold)} never succeeded"
    # The right order is all forward work, and then the undos from the last stage to the first.
    stages = list(EFFECTS)[::-1]
    order = [
        (stages.index(hit.stage), _UNDO_ORDER.index(hit.step)) if hit.undoes else (-1, 0) for hit in hits
    ]
    return None if order == sorted(order) else "its steps came out of order"
