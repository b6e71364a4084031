"""The thread that renews a process's leases."""

import threading

import pytest

from tests.support.bench import probed
from tests.support.plans import plan
from tests.support.waiting import until


@pytest.fixture
def settings():
    return {"lease_seconds": 3}


def test_the_thread_ends_when_it_is_idle_and_a_later_stage_is_renewed_again(bench, redis):
    earlier, threads = set(threading.enumerate()), []

    def wait_for_a_renewal(_):
        threads.extend(thread for thread in set(threading.enumerate()) - earlier if thread.name == "leases")
        before = redis.zrange("executor:leased", 0, -1, withscores=True)
        until(lambda: redis.zrange("executor:leased", 0, -1, withscores=True) > before)

    bench.probes["a"] = wait_for_a_renewal
    for _ in range(2):
        assert bench.status(bench.ended(plan(*probed("a")))) == "COMPLETED"
        until(lambda: not threads[-1].is_alive())

    assert len(set(threads)) == 2
