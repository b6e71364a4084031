"""The services of a real worker."""

from tests.support.waiting import until

LEASES = ("executor:leader:sweeper", "executor:leader:drift-check")


def test_a_worker_leads_until_it_shuts_down(start_worker, redis):
    worker = start_worker(pool="threads")
    until(lambda: redis.exists(*LEASES) == 2)
    for key in LEASES:
        redis.pexpire(key, 600_000)

    worker.kill("SIGTERM")
    worker.process.wait(30)

    assert (redis.exists(*LEASES), redis.zcard("executor:workers")) == (0, 0)
