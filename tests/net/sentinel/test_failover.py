"""Redis fails over while plans keep arriving for the same tenants. The target's log is the judge."""

import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import groupby

import pytest

from executor import Unreachable
from executor.net.redis_url import connect
from tests.support.plans import plan, post, stage
from tests.support.waiting import until

TENANTS = [f"t{number}" for number in range(8)]
WRITE = {"type": "redis_write", "op": "lpush", "key": "plans:{{ tenant.id }}", "value": "{{ plan.id }}"}


@pytest.fixture
def settings():
    return {"lease_seconds": 4}


@contextmanager
def plans_arriving(client, target):
    """Gives the ids of those that were accepted. A submit that fails is repeated with its key."""
    accepted, enough = [], threading.Event()
    a, b, c = (post(target, f"{{{{ plan.id }}}}/{name}") for name in "abc")

    def submit():
        spec = plan(stage("first", a, WRITE, b), stage("second", c), tenants=TENANTS, name="load")
        while not enough.wait(0.2):
            # So that a slow machine gets no backlog that takes minutes.
            if len(accepted) - len(target.seen) / (3 * len(TENANTS)) < 6:
                with suppress(Unreachable):
                    accepted.append(client.submit(spec, key=f"load-{len(accepted)}").id)

    with ThreadPoolExecutor() as threads:
        submitter = threads.submit(submit)
        try:
            yield accepted
        finally:
            enough.set()
        submitter.result()


def killed(servers):
    servers.link.cut = True
    # Whatever the primary takes in this time is lost with it.
    time.sleep(1)
    assert servers.primary.client.role()[1] > servers.replica.client.role()[-1]
    servers.kill_primary()


def planned(servers):
    servers.fail_over()
    assert servers.primary.client.ping()


@pytest.mark.parametrize(("fault", "pool"), [(killed, "prefork"), (planned, "threads")])
def test_a_failover_under_load_loses_no_plan_and_shares_no_tenant(
    redis_server, start_worker, client, target, fault
):
    with ThreadPoolExecutor() as threads:
        workers = list(threads.map(lambda _: start_worker(concurrency=3), range(2)))
    redis_server.until_acquainted()

    with plans_arriving(client, target) as accepted, ThreadPoolExecutor() as threads:
        until(lambda: len(accepted) >= 2 and len(target.seen) > 30)
        watched = threads.submit(client.wait, accepted[-1], 90)
        followed = threads.submit(list, client.events(accepted[-1], follow=True))
        fault(redis_server)
        before = len(accepted)
        until(lambda: len(accepted) >= before + 2, what="plans after the failover")
        assert watched.result().status == "COMPLETED"
        assert followed.result()[-1].type == "PlanCompleted"

    assert {client.wait(id, 90).status for id in accepted} == {"COMPLETED"}
    assert {worker.status for worker in workers} == {"running"}
    runs, keys = defaultdict(list), defaultdict(set)
    for seen in target.seen:
        _, plan_id, step, tenant = seen.path.split("/")
        runs[tenant].append((plan_id, step))
        keys[seen.path].add(seen.key)
    for tenant in TENANTS:
        order = [plan_id for plan_id, _ in groupby(plan_id for plan_id, _ in runs[tenant])]
        assert sorted(order) == sorted(accepted), "each plan has the tenant once, without a break"
        assert [run for run, _ in groupby(runs[tenant])] == [(id, step) for id in order for step in "abc"]
        with connect(redis_server.url, decode_responses=True) as redis:
            assert redis.lrange(f"plans:{tenant}", 0, -1) == order[::-1]
    assert {len(sent) for sent in keys.values()} == {1}, "a step that repeats keeps its key"
    assert len(target.seen) - len(keys) <= len(TENANTS), "at most one step repeats for each Task in flight"
    assert all(client.replay(id).consistent for id in accepted)


def test_a_celery_task_goes_to_the_new_primary_while_the_first_sentinel_is_down(
    redis_server, start_worker, client
):
    def send_for(tenant):
        client.submit(plan(stage("call", {"type": "celery_task", "name": "own.job"}), tenants=[tenant]))

    redis_server.sentinels[0].kill()
    start_worker(pool="threads")
    with connect(redis_server.url) as primary:
        send_for("before")
        until(lambda: primary.llen("celery") == 1 and redis_server.replica_confirms())
        redis_server.fail_over()
        until(lambda: primary.info("server")["tcp_port"] == redis_server.replica.port)
        send_for("after")

        until(lambda: primary.llen("celery") == 2, what="the second message")
