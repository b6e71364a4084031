"""Runs the chaos test: injects the faults, waits for every plan to end, and gathers the evidence."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from chaos import guards, plans
from chaos.checker import check
from chaos.checker.leaks import leaked
from chaos.checker.vacuity import lacking_work
from chaos.cluster import Cluster, running_cluster
from chaos.evidence import Diary, Evidence, Fault, PlanRecord
from chaos.migrations import PREFIX, MigrationTargets, migrations
from chaos.operator import Operator
from chaos.storm import Storm
from chaos.timetable import Timetable
from chaos.waiting import within
from examples.postgres import postgres
from examples.prometheus import prometheus
from executor import Client

_POOLS = [("default", 0), ("default", 6), ("prefork", 3)]
_JOBS = 3
_TICK_SECONDS = 0.3
_CHECK_SECONDS = 5
# Once the faults are over, a plan that has not moved for this long is stuck.
_STUCK_SECONDS = 40


def run(folder: Path, seed: int, faults: int, tenants: int) -> Evidence:
    fleet = plans.fleet(tenants)
    with ExitStack() as stack:
        targets = MigrationTargets(stack.enter_context(postgres(fsync="off")).url(), folder)
        guarded = stack.enter_context(guards.GuardedTarget())
        metrics = stack.enter_context(prometheus([guarded.url]))
        values, variables = plans.first_values(fleet), targets.prepare() | guarded.variables
        cluster = stack.enter_context(running_cluster(folder, seed, values, _POOLS, 2, _JOBS, variables))
        client, url = cluster.client, cluster.target.url
        operator = Operator(client, cluster.sender, seed, plans.rollouts(seed, url, fleet))
        others = [
            Operator(client, None, seed, migrations(seed), at_once=2),
            Operator(client, None, seed, guards.guarded(guarded.url, metrics.url), at_once=2),
        ]
        freezer = guards.Freezer(client)
        timetables = [
            Timetable(client, 4, plans.plan("every-firing", url, "routing", fleet[:2]), may_skip=False),
            Timetable(client, 2, plans.plan("when-free", url, "limits", fleet[1:4]), may_skip=True),
        ]
        with Storm(cluster, operator.diary, seed, faults) as storm:
            while not storm.over():
                freezer.meddle()
                _meddle([operator, *others])
        idle = _run_until_covered(
            cluster,
            operator,
            others,
            fleet,
            lambda: _evidence_so_far(cluster, storm.faults, operator.diary),
        )
        for timetable in timetables:
            timetable.close()
        _settle(cluster, operator, others, timetables)
        mishaps = [
            *idle,
            *operator.surprises,
            *(surprise for other in others for surprise in other.surprises),
        ]
        _await_notifications(client)
        evidence = gather(cluster, storm.faults, operator.diary, timetables, mishaps)
        return replace(
            evidence,
            effects=targets.effects(),
            guard_calls=guarded.calls,
            freezes=freezer.freezes,
            messages=guarded.messages,
        )


def _meddle(operators: Sequence[Operator]) -> None:
    for operator in operators:
        operator.meddle()
    time.sleep(_TICK_SECONDS)


def _await_notifications(client: Client) -> None:
    within(
        _STUCK_SECONDS, lambda: not any(view.behind or view.waiting for view in client.subscriptions.list())
    )


def _run_until_covered(
    cluster: Cluster,
    operator: Operator,
    others: Sequence[Operator],
    fleet: Sequence[str],
    read_evidence: Callable[[], Evidence],
) -> list[str]:
    """Keeps the operator busy until the run has covered every kind of work, and every worker has done some.

    Returns a message for each worker that took no work after the last fault.
    """
    logged_before, diary = len(cluster.target.log), operator.diary

    def idle() -> list[str]:
        heard = {request.worker for request in cluster.target.log[logged_before:]}
        return [
            f"{worker.name} took no work after the last fault"
            for worker in cluster.workers
            if worker.name not in heard
        ]

    def complete() -> bool:
        named = {tenant for submission in diary.submissions for tenant in submission.tenants}
        if (
            len(named) == len(fleet)
            and not idle()
            and not lacking_work(so_far := read_evidence(), check(so_far))
        ):
            return True
        for _ in range(round(_CHECK_SECONDS / _TICK_SECONDS)):
            _meddle([operator, *others])
        return False

    within(3 * _STUCK_SECONDS + len(fleet) / 4, complete)
    return idle()


def _settle(
    cluster: Cluster, operator: Operator, others: Sequence[Operator], timetables: Sequence[Timetable]
) -> None:
    before, moved_at = None, time.monotonic()
    while time.monotonic() < moved_at + _STUCK_SECONDS:
        # Read the plans last. Otherwise a final firing or request could create a plan after they were read.
        fired = all(timetable.ended() for timetable in timetables)
        answered = all(sent.answered for sent in cluster.sender.answers())
        for other in others:
            other.settle()
        unended = {view.id: view.counts for view in operator.settle()}
        if fired and answered and not unended and cluster.target.idle:
            return
        if unended != before:
            before, moved_at = unended, time.monotonic()
        time.sleep(_TICK_SECONDS)


def gather(
    cluster: Cluster, faults: list[Fault], diary: Diary, timetables: Sequence[Timetable], mishaps: list[str]
) -> Evidence:
    views = cluster.client.plans(limit=100_000)
    # Executor takes a moment to remove abandoned drafts and duplicate messages.
    within(15, lambda: not leaked(_keys(cluster.ledger.client), views), every=0.5)
    evidence = _evidence_so_far(cluster, faults, diary)
    for process in (*cluster.workers, *cluster.beats, *cluster.services):
        process.kill()
    return replace(
        evidence,
        requests=list(cluster.target.log),
        writes=cluster.store.log(),
        values_after=cluster.store.values(),
        schedules=[timetable.record() for timetable in timetables],
        keys=_keys(cluster.ledger.client),
        mishaps=[*mishaps, *cluster.mishaps()],
    )


def _evidence_so_far(cluster: Cluster, faults: list[Fault], diary: Diary) -> Evidence:
    """Returns enough evidence to tell what the run has covered. While plans run, it cannot be judged."""
    client, requests, writes, sent = (
        cluster.client,
        list(cluster.target.log),
        cluster.store.log(),
        cluster.sender.answers(),
    )
    records = [
        PlanRecord(view, client.tasks(view.id), list(client.events(view.id)), client.replay(view.id))
        for view in client.plans(limit=100_000)[::-1]
    ]
    return Evidence(
        requests=requests,
        writes=writes,
        values_before=cluster.values_before,
        values_after={},
        faults=faults,
        diary=diary,
        plans=[record for record in records if not record.view.name.startswith((PREFIX, guards.PREFIX))],
        migrations=[record for record in records if record.view.name.startswith(PREFIX)],
        guarded=[record for record in records if record.view.name.startswith(guards.PREFIX)],
        schedules=[],
        keys={},
        mishaps=[],
        adoptions=list(cluster.store.gateway.log),
        sent=sent,
    )


def _keys(ledger: Any) -> dict[str, bool]:
    keys = list(ledger.scan_iter(count=5000))
    with ledger.pipeline(transaction=False) as pipe:
        for key in keys:
            pipe.pttl(key)
        return {key: left >= 0 for key, left in zip(keys, pipe.execute(), strict=True) if left != -2}
