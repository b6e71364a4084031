"""The checker fails a real run if a worker that has lost its lease goes on."""

import signal
import time
from pathlib import Path

from chaos import plans
from chaos.checker import check
from chaos.checker.verdict import Rule
from chaos.cluster import running_cluster
from chaos.evidence import Diary, Fault, Kind
from chaos.run import gather

FENCED, UNFENCED = "t0", "t1"
WITHOUT_FENCING = {"EXECUTOR_INCLUDE": "tests.chaos.unfenced", "PYTHONPATH": str(Path(__file__).parents[2])}


def wake_a_worker_amid_the_next_plan(cluster, tenant):
    def submit(name):
        cluster.client.submit(
            plans.plan(f"{name}-{tenant}", cluster.target.url, "routing", [tenant], timeout=60)
        )

    with cluster.target.catch(lambda _: True, bait=lambda: submit("first")) as caught:
        assert caught
        (sleeper,) = [worker for worker in cluster.workers if worker.name == caught.worker]
        sleeper.send(signal.SIGSTOP)
        frozen_at = time.time()
    assert cluster.client.wait(f"first-{tenant}", timeout=60).status == "COMPLETED"

    with cluster.target.catch(lambda _: True, bait=lambda: submit("second")) as caught:
        assert caught
        sleeper.send(signal.SIGCONT)
        fault = Fault(Kind.FREEZE_WORKER, sleeper.name, frozen_at, time.time())
        # A warm shutdown returns once its stage has done all that it will.
        sleeper.shut_down()
    assert cluster.client.wait(f"second-{tenant}", timeout=60).status == "COMPLETED"
    return fault


def test_the_same_freeze_passes_with_fencing_and_fails_without(tmp_path):
    with running_cluster(
        tmp_path, 1, {}, [("threads", 1)] * 3, beats=0, variables=WITHOUT_FENCING
    ) as cluster:
        faults = [wake_a_worker_amid_the_next_plan(cluster, tenant) for tenant in (FENCED, UNFENCED)]
        verdict = check(gather(cluster, faults, Diary(), [], []))

    assert verdict.broken == {Rule.STRAY, Rule.CHECKPOINT, Rule.REPEAT, Rule.TENANT, Rule.VERSION}
    assert [why for _, why in verdict.violations if f" {UNFENCED} " not in why] == []
    assert verdict.excused == {"repeated step: freeze a worker": 2}
