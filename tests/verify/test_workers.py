"""How real workers share a verification."""

import threading
from collections import Counter

import pytest

from tests.support.plans import plan, stage
from tests.support.target import Reply
from tests.support.waiting import until


@pytest.fixture
def settings():
    return {"lease_seconds": 3}


def checked(target, **keys):
    url = f"{target.url}/{{{{ tenant.shard }}}}/{{{{ tenant.id }}}}"
    tenants = [{"id": f"t{number}", "shard": "ab"[number // 6]} for number in range(12)]
    return plan(
        stage("only", {"type": "http", "url": url, "expect_status": 200, "timeout": 100}),
        tenants=tenants,
        **keys,
    )


def ended(client, verification):
    until(lambda: client.verification(verification.id).ended)
    return Counter(found.result for found in client.verified_tenants(verification.id))


def test_workers_keep_the_caps_leave_room_for_rollouts_and_take_over_from_a_killed_one(
    client, target, start_worker
):
    first = start_worker(concurrency=4)
    plan_id = client.run(checked(target, max_concurrency=3, max_concurrency_per={"shard": 2})).id
    target.forget()
    target.hold("/")
    verifications = [client.start_verification(plan_id) for _ in range(2)]
    until(lambda: len(target.seen) == 3)
    start_worker(concurrency=8)
    assert client.run(plan(tenants=["other"])).status == "COMPLETED"
    assert sorted(Counter(path[1] for path in target.paths()).values()) == [1, 2]
    assert client.verification(verifications[0].id).pending == 12

    lock, running, most = threading.Lock(), Counter(), Counter()

    def count(seen):
        with lock:
            running.update([seen.path[1], "all"])
            most.update(running - most)
        threading.Event().wait(0.02)
        with lock:
            running.subtract([seen.path[1], "all"])
        return Reply(500 if seen.path == "/a/t0" else 200)

    first.kill()
    target.on("/", count)
    assert [ended(client, each) for each in verifications] == [{"in_sync": 11, "differs": 1}] * 2
    assert most["all"] <= 3
    assert max(most["a"], most["b"]) <= 2


def test_a_tenant_is_taken_only_on_its_own_queue_and_at_the_plans_rate(bench, target):
    bench.serve("a", "b")
    plan_id = bench.ended(checked(target, queue="{{ tenant.shard }}"))
    bench.redis.hset(f"executor:plan:{plan_id}", "pace", 3_600_000)
    bench.client.start_verification(plan_id)
    store = bench.system.verifications

    assert store.take("", 10) == ([], None)
    (taken,), wait = store.take("b", 10)
    assert taken.row.tenant in {f"t{number}" for number in range(6, 12)}
    assert wait > 3000
    assert store.take("a", 10)[0] == []


def test_a_verification_waits_while_the_plans_own_tasks_use_its_slots(bench):
    bench.serve()
    plan_id = bench.submit(plan(tenants=2, max_concurrency=1))
    bench.run(*bench.take())
    bench.take()
    assert "max_concurrency" in bench.client.start_verification(plan_id).waiting_for
    assert bench.system.verifications.take("", 10)[0] == []

    bench.redis.delete("executor:workers")
    assert len(bench.system.verifications.take("", 10)[0]) == 1


_DYING_CHECK = """
import os
from executor import Step, step

@step("dying_check")
class DyingCheck(Step):
    read_only = True

    def run(self, context):
        if "verify" in context.idempotency_key:
            os._exit(3)
"""


def test_a_check_whose_process_dies_has_found_no_difference(client, start_worker, tmp_path):
    (tmp_path / "dying.py").write_text(_DYING_CHECK)
    start_worker(env={"EXECUTOR_INCLUDE": "dying"})
    plan_id = client.submit(plan(stage("only", {"type": "dying_check"}))).id
    client.wait(plan_id, 60)

    (found,) = client.verify(plan_id, timeout=60)

    assert (found.result, "process died" in found.detail) == ("unknown", True)
