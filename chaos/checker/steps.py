"""Checks that each hit belongs to a step that was running, and that each repeat has a cause."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

from chaos.checker.history import TICK, History, Window
from chaos.checker.verdict import Rule, Verdict
from chaos.evidence import JOBS, STORE, Evidence, Fault, Hit, Kind, Request

# How long a request that is on its way may take to be logged.
_IN_TRANSIT_SECONDS = 2


def assign_hits(evidence: Evidence, histories: Mapping[tuple[str, str], History], verdict: Verdict) -> None:
    """Adds each hit to its Task's history, and fails any that came while its step was not running."""
    spent: set[tuple[str, str, object]] = set()
    keys = _Keys(verdict)
    for hit in sorted([*evidence.requests, *evidence.writes], key=lambda hit: hit.at):
        if not (history := histories.get((hit.plan, hit.tenant))):
            verdict.fail(Rule.LOST, f"the ledger has no Task for {hit}")
            continue
        opened = [window for window in history.windows if window.is_for(hit) and window.opened <= hit.at]
        if opened and opened[-1].has(hit.at):
            window = opened[-1]
        elif late := _excuse_for_lateness(evidence, hit, opened, spent):
            verdict.excused[f"late request: {late[0]}"] += 1
            keys.check(hit, late[1])
            history.late.append((hit, late[1]))
            continue
        else:
            verdict.fail(Rule.STRAY, f"{hit} came from {hit.worker} while that step was not running")
            if not (earlier := [window for window in history.windows if window.opened <= hit.at]):
                continue
            window = earlier[-1]
        if hit.at > history.checkpoints.get((window.attempt, hit.unit), hit.at) + TICK:
            verdict.fail(Rule.CHECKPOINT, f"{hit} came after the stage's checkpoint")
        keys.check(hit, window)
        history.hits.append((hit, window))


def _excuse_for_lateness(
    evidence: Evidence, hit: Hit, windows: list[Window], spent: set[tuple[str, str, object]]
) -> tuple[str, Window] | None:
    """Returns the fault or terminate that excuses a late hit, and the window that the hit belongs to.

    Only a request can be excused, because Redis writes are fenced. Each cause excuses one request of a Task,
    because a worker has only one in flight for it.
    """
    for window in windows if isinstance(hit, Request) else ():
        causes: dict[object, str] = {
            fault: fault.kind
            for fault in evidence.faults
            if (fault.kind, fault.victim) == (Kind.FREEZE_WORKER, hit.worker)
            and window.has(fault.began)
            and fault.began <= hit.at <= fault.ended + _IN_TRANSIT_SECONDS
        }
        if window.interrupted and hit.at <= window.closed + _IN_TRANSIT_SECONDS:
            acts = [
                act for act in evidence.diary.acts if act.plan == hit.plan and act.at <= window.closed + TICK
            ]
            if any("terminate" in act.name for act in acts):
                causes[window.closed] = "terminate"
        for cause, name in causes.items():
            if (hit.plan, hit.tenant, cause) not in spent:
                spent.add((hit.plan, hit.tenant, cause))
                return name, window
    return None


class _Keys:
    def __init__(self, verdict: Verdict) -> None:
        self._verdict = verdict
        self._by_step: dict[object, str] = {}
        self._by_key: dict[str, object] = {}

    def check(self, hit: Hit, window: Window) -> None:
        if not isinstance(hit, Request):
            return
        step = (hit.plan, hit.tenant, window.attempt, hit.unit, hit.step)
        if (first := self._by_step.setdefault(step, hit.key)) != hit.key:
            self._verdict.fail(Rule.KEY, f"{hit} has the key {hit.key}, and had {first} before")
        if (owner := self._by_key.setdefault(hit.key, step)) != step:
            self._verdict.fail(Rule.KEY, f"{hit} has the key of {owner}")


def check_repeats(evidence: Evidence, histories: Mapping[tuple[str, str], History], verdict: Verdict) -> None:
    for history in histories.values():
        tries = defaultdict(list)
        for hit, window in history.hits:
            tries[window.round, hit.unit, hit.step].append((hit, window))
        for step_tries in tries.values():
            interruptions = 0
            for (first, window), (second, later) in pairwise(step_tries):
                cause = _target_asked_for_it(evidence.faults, first, second)
                if not cause and (interruptions := interruptions + 1) <= len(window.breaks):
                    cause = _interruption(evidence.faults, first, second, window)
                # Nothing excuses a repeat of a user's Celery task. Its message is sent by a commit, and so
                # only once.
                if cause and later is window and first.worker != JOBS:
                    verdict.excused[f"repeated step: {cause}"] += 1
                else:
                    verdict.fail(
                        Rule.REPEAT, f"{second} repeats that of {first.at:.3f}, and no fault explains it"
                    )


def _target_asked_for_it(faults: list[Fault], first: Hit, second: Hit) -> str | None:
    """Returns the cause if the first try got no answer, or an answer that means "try again"."""
    if not isinstance(first, Request):
        return next(
            (fault.kind for fault in faults if fault.victim == STORE and fault.during(first.at, second.at)),
            None,
        )
    if first.stalled:
        return Kind.SLOW_TARGET
    if first.status == 409:
        return "an earlier try was still running"
    return Kind.FLAKY_TARGET if first.status not in (200, 400) else None


def _interruption(faults: list[Fault], first: Hit, second: Hit, window: Window) -> Kind | None:
    """Returns the fault that interrupted the first try, if one did.

    A warm shutdown, a dropped connection, and a lost or duplicated message excuse nothing.
    """
    tried_at = max(at for at in (window.opened, *window.breaks) if at <= max(first.at, window.opened))
    during = [fault for fault in faults if fault.during(tried_at, second.at)]
    causes = [
        *(fault for fault in during if fault.kind.stops_a_worker and first.worker in (fault.victim, None)),
        # If a worker was frozen, the first try's request may be the second to arrive.
        *(fault for fault in during if fault.kind is Kind.FREEZE_WORKER and fault.victim == second.worker),
        *(fault for fault in during if fault.kind.stops_the_ledger),
    ]
    return causes[0].kind if causes else None
