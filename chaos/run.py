"""One run: the storm, the calm in which everything must end, and the gathering of evidence."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from chaos import plans
from chaos.checker import check
from chaos.checker.leaks import leaked
from chaos.checker.vacuity import lacking_work
from chaos.cluster import Cluster, cluster
from chaos.evidence import Diary, Evidence, Fault, PlanRecord
from chaos.operator import Operator
from chaos.storm import Storm
from chaos.timetable import Timetable
from chaos.waiting import within

_POOLS = [("prefork", 3), ("threads", 6), ("threads", 3)]
_JOBS = 3
_TURN_SECONDS = 0.3
_LOOK_SECONDS = 5
# With no fault on, nothing takes this long: what has not moved is stuck.
_STUCK_SECONDS = 40


def run(folder: Path, seed: int, faults: int, tenants: int) -> Evidence:
    fleet = plans.fleet(tenants)
    with cluster(folder, seed, plans.first_values(fleet), _POOLS, beats=2, jobs=_JOBS) as it:
        client, url = it.client, it.target.url
        operator = Operator(client, it.sender, seed, plans.rollouts(seed, url, fleet))
        timetables = [
            Timetable(client, 4, plans.plan("every-firing", url, "routing", fleet[:2]), may_skip=False),
            Timetable(client, 2, plans.plan("when-free", url, "limits", fleet[1:4]), may_skip=True),
        ]
        with Storm(it, operator.diary, seed, faults) as storm:
            while not storm.over():
                operator.meddle()
                time.sleep(_TURN_SECONDS)
        idle = _round_off(it, operator, fleet, lambda: _look(it, storm.faults, operator.diary))
        for timetable in timetables:
            timetable.close()
        _settle(it, operator, timetables)
        return gather(it, storm.faults, operator.diary, timetables, [*idle, *operator.surprises])


def _round_off(
    it: Cluster, operator: Operator, fleet: Sequence[str], look: Callable[[], Evidence]
) -> list[str]:
    """Go on until the run has had everything. Each worker must show that it still works."""
    calm, diary = len(it.target.log), operator.diary

    def idle() -> list[str]:
        heard = {request.worker for request in it.target.log[calm:]}
        return [
            f"{worker.name} took no work after the last fault"
            for worker in it.workers
            if worker.name not in heard
        ]

    def complete() -> bool:
        named = {tenant for submission in diary.submissions for tenant in submission.tenants}
        if len(named) == len(fleet) and not idle() and not lacking_work(so_far := look(), check(so_far)):
            return True
        for _ in range(round(_LOOK_SECONDS / _TURN_SECONDS)):
            operator.meddle()
            time.sleep(_TURN_SECONDS)
        return False

    within(3 * _STUCK_SECONDS + len(fleet) / 4, complete)
    return idle()


def _settle(it: Cluster, operator: Operator, timetables: Sequence[Timetable]) -> None:
    before, moved_at = None, time.monotonic()
    while time.monotonic() < moved_at + _STUCK_SECONDS:
        # In this order, or the plan of a last firing or request could slip between them.
        fired = all(timetable.ended() for timetable in timetables)
        answered = all(sent.answered for sent in it.sender.answers())
        going = {view.id: view.counts for view in operator.settle()}
        if fired and answered and not going and it.target.idle:
            return
        if going != before:
            before, moved_at = going, time.monotonic()
        time.sleep(_TURN_SECONDS)


def gather(
    it: Cluster, faults: list[Fault], diary: Diary, timetables: Sequence[Timetable], mishaps: list[str]
) -> Evidence:
    views = it.client.plans(limit=100_000)
    # Abandoned drafts and spare messages take a moment to go.
    within(15, lambda: not leaked(_keys(it.ledger.client), views), every=0.5)
    evidence = _look(it, faults, diary)
    for process in (*it.workers, *it.beats, *it.services):
        process.kill()
    return replace(
        evidence,
        requests=list(it.target.log),
        writes=it.store.log(),
        values_after=it.store.values(),
        schedules=[timetable.record() for timetable in timetables],
        keys=_keys(it.ledger.client),
        mishaps=[*mishaps, *it.mishaps()],
    )


def _look(it: Cluster, faults: list[Fault], diary: Diary) -> Evidence:
    """Enough to tell what the run has had so far. While plans are running, it is not fit to be judged."""
    client, requests, writes, sent = it.client, list(it.target.log), it.store.log(), it.sender.answers()
    records = [
        PlanRecord(view, client.tasks(view.id), list(client.events(view.id)), client.replay(view.id))
        for view in client.plans(limit=100_000)[::-1]
    ]
    return Evidence(
        requests=requests,
        writes=writes,
        values_before=it.values_before,
        values_after={},
        faults=faults,
        diary=diary,
        plans=records,
        schedules=[],
        keys={},
        mishaps=[],
        adoptions=list(it.store.gateway.log),
        sent=sent,
    )


def _keys(ledger: Any) -> dict[str, bool]:
    keys = list(ledger.scan_iter(count=5000))
    with ledger.pipeline(transaction=False) as pipe:
        for key in keys:
            pipe.pttl(key)
        return {key: left >= 0 for key, left in zip(keys, pipe.execute(), strict=True) if left != -2}
