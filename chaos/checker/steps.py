"""Each line of the targets' logs must be a step that was due, and each repeat must have a cause."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

from chaos.checker.history import TICK, History, Window
from chaos.checker.verdict import Rule, Verdict
from chaos.evidence import JOBS, STORE, Evidence, Fault, Hit, Kind, Request

# How long a request that is on its way may take to be logged.
_IN_TRANSIT_SECONDS = 2


def place_hits(evidence: Evidence, histories: Mapping[tuple[str, str], History], verdict: Verdict) -> None:
    """Gives each history its hits."""
    spent: set[tuple[str, str, object]] = set()
    keys = _Keys(verdict)
    for hit in sorted([*evidence.requests, *evidence.writes], key=lambda it: it.at):
        if not (history := histories.get((hit.plan, hit.tenant))):
            verdict.fail(Rule.LOST, f"the ledger has no Task for {hit}")
            continue
        own = [it for it in history.windows if it.is_for(hit) and it.opened <= hit.at]
        if own and own[-1].has(hit.at):
            window = own[-1]
        elif late := _excuse_for_lateness(evidence, hit, own, spent):
            verdict.excused[f"late request: {late[0]}"] += 1
            keys.check(hit, late[1])
            history.late.append((hit, late[1]))
            continue
        else:
            verdict.fail(Rule.STRAY, f"{hit} came from {hit.worker} while that step was not running")
            if not (earlier := [it for it in history.windows if it.opened <= hit.at]):
                continue
            window = earlier[-1]
        if hit.at > history.checkpoints.get((window.attempt, hit.leg), hit.at) + TICK:
            verdict.fail(Rule.CHECKPOINT, f"{hit} came after the stage's checkpoint")
        keys.check(hit, window)
        history.hits.append((hit, window))


def _excuse_for_lateness(
    evidence: Evidence, hit: Hit, windows: list[Window], spent: set[tuple[str, str, object]]
) -> tuple[str, Window] | None:
    """Only a request cannot be called back, and a worker has only one on its way for a Task."""
    for window in windows if isinstance(hit, Request) else ():
        causes: dict[object, str] = {
            fault: fault.kind
            for fault in evidence.faults
            if (fault.kind, fault.victim) == (Kind.FREEZE_WORKER, hit.worker)
            and window.has(fault.began)
            and fault.began <= hit.at <= fault.ended + _IN_TRANSIT_SECONDS
        }
        if window.interrupted and hit.at <= window.closed + _IN_TRANSIT_SECONDS:
            acts = [it for it in evidence.diary.acts if it.plan == hit.plan and it.at <= window.closed + TICK]
            if any("terminate" in it.name for it in acts):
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
        step = (hit.plan, hit.tenant, window.attempt, hit.leg, hit.step)
        if (first := self._by_step.setdefault(step, hit.key)) != hit.key:
            self._verdict.fail(Rule.KEY, f"{hit} has the key {hit.key}, and had {first} before")
        if (owner := self._by_key.setdefault(hit.key, step)) != step:
            self._verdict.fail(Rule.KEY, f"{hit} has the key of {owner}")


def check_repeats(evidence: Evidence, histories: Mapping[tuple[str, str], History], verdict: Verdict) -> None:
    for history in histories.values():
        tries = defaultdict(list)
        for hit, window in history.hits:
            tries[window.round, hit.leg, hit.step].append((hit, window))
        for own in tries.values():
            interruptions = 0
            for (first, window), (second, later) in pairwise(own):
                cause = _target_asked_for_it(evidence.faults, first, second)
                if not cause and (interruptions := interruptions + 1) <= len(window.breaks):
                    cause = _interruption(evidence.faults, first, second, window)
                # A Celery task's message goes out with a commit, and so only once.
                if cause and later is window and first.worker != JOBS:
                    verdict.excused[f"repeated step: {cause}"] += 1
                else:
                    verdict.fail(
                        Rule.REPEAT, f"{second} repeats that of {first.at:.3f}, and no fault explains it"
                    )


def _target_asked_for_it(faults: list[Fault], first: Hit, second: Hit) -> str | None:
    """The worker got no answer, or one that means "try again"."""
    if not isinstance(first, Request):
        return next((it.kind for it in faults if it.victim == STORE and it.during(first.at, second.at)), None)
    if first.stalled:
        return Kind.SLOW_TARGET
    if first.status == 409:
        return "an earlier try was still running"
    return Kind.FLAKY_TARGET if first.status not in (200, 400) else None


def _interruption(faults: list[Fault], first: Hit, second: Hit, window: Window) -> Kind | None:
    """A warm shutdown, a dropped connection, and a lost or doubled message are no cause."""
    tried_at = max(it for it in (window.opened, *window.breaks) if it <= max(first.at, window.opened))
    during = [it for it in faults if it.during(tried_at, second.at)]
    causes = [
        *(it for it in during if it.kind.stops_a_worker and first.worker in (it.victim, None)),
        # The first try's request may be the second to arrive.
        *(it for it in during if it.kind is Kind.FREEZE_WORKER and it.victim == second.worker),
        *(it for it in during if it.kind.stops_the_ledger),
    ]
    return causes[0].kind if causes else None
