"""An undo puts back just what the store held before, and tells the target of each stage that reached it."""

from collections import defaultdict
from collections.abc import Mapping

from chaos.checker.history import TICK, History
from chaos.checker.verdict import Rule, Verdict
from chaos.evidence import Evidence, Hit, Request, Write
from chaos.plans import EFFECTS, UNDONE_BY_REQUEST
from executor import PlanStatus, TaskStatus

_UNDO_ORDER = ("own", "restore", "request")


def check_values(evidence: Evidence, histories: Mapping[tuple[str, str], History], verdict: Verdict) -> None:
    """Plays the store's log, with a journal of its own."""
    values: dict[str, str | None] = dict(evidence.values_before)
    # What each Task found in each place. A forced retry may find a second value, which is a later plan's.
    journals: dict[tuple[str, str], dict[str, list[str | None]]] = defaultdict(dict)
    forced = _forced_restores(histories)
    # Each write, and each Task as its undo ends.
    timeline: list[tuple[float, Write | tuple[str, str]]] = [(it.at, it) for it in evidence.writes]
    timeline += [(at + TICK, task) for task, history in histories.items() for at in history.rolled_back]
    for _, it in sorted(timeline, key=lambda pair: pair[0]):
        if not isinstance(it, Write):
            verdict.seen["Tasks rolled back"] += 1
            for place, before in journals.pop(it, {}).items():
                if values[place] not in before:
                    why = f"plan {it[0]} is rolled back on {it[1]}, and did not restore {place}"
                    verdict.fail(Rule.ROLLBACK, why)
            continue
        journal, found = journals[it.plan, it.tenant], values.get(it.place)
        values[it.place], own = it.value, it.place in journal and str(found).startswith(it.plan)
        if not it.undoes:
            journal.setdefault(it.place, []).extend([] if own else [found])
        elif not own and it in forced:
            verdict.excused["another plan's value replaced: rollback --force"] += 1
        elif not own:
            verdict.fail(Rule.ROLLBACK, f"{it} replaced {found!r}, which is not that plan's")
        elif it.value not in journal[it.place]:
            verdict.fail(Rule.ROLLBACK, f"{it} put back {it.value!r}, not {journal[it.place][-1]!r}")
        else:
            verdict.seen["values restored"] += 1
    for place in sorted(values.keys() | evidence.values_after.keys()):
        if (held := evidence.values_after.get(place)) != values.get(place):
            verdict.fail(
                Rule.ROLLBACK, f"{place} holds {held!r}, and its log ends with {values.get(place)!r}"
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
            if undone and (standing := [hit for hit, _ in history.hits if hit.at > since]):
                verdict.fail(Rule.ROLLBACK, f"{standing[0]} stands, though it is said to be rolled back")
        # Only plans write to the store, and those of one scope are kept apart unless one is forced.
        for event in (it for it in plan.events if it.tenant not in overruled):
            if event.type == "TaskRollbackFailed" and event.data["failure"]["code"] == "CHANGED":
                verdict.fail(Rule.ROLLBACK, f"Task {event.task_id} found a value changed by someone else")


def _fault_in_undo(hits: list[Hit]) -> str | None:
    begun = {it.stage for it in hits if not it.undoes}
    told = {it.stage for it in hits if it.undoes and isinstance(it, Request) and it.succeeded}
    if untold := begun.intersection(UNDONE_BY_REQUEST) - told:
        return f"the `rollback` steps of {min(untold)} never passed"
    # Forward work first; then the last stage first.
    stages = list(EFFECTS)[::-1]
    order = [(stages.index(it.stage), _UNDO_ORDER.index(it.step)) if it.undoes else (-1, 0) for it in hits]
    return None if order == sorted(order) else "its steps came out of order"
