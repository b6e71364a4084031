"""Services, and the election of the one worker that runs a leader's service."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from executor.engine.upkeep import leader
from executor.engine.upkeep.forks import ForkLock
from executor.engine.upkeep.leader import LeaderLease
from executor.engine.upkeep.service import Service, ServiceThread
from executor.engine.upkeep.sweeper import sweeper
from tests.support.plans import plan
from tests.support.waiting import until

KEY = "executor:leader:job"


class Job:
    """Counts its rounds. A test can make them fail or hang."""

    def __init__(self):
        self.rounds, self.fails, self.may_go_on = 0, False, threading.Event()
        self.may_go_on.set()

    def __call__(self):
        self.rounds += 1
        self.may_go_on.wait()
        if self.fails:
            raise ValueError("a newer format")

    def goes_on(self):
        before = self.rounds
        return until(lambda: self.rounds > before + 2, timeout=10)


@pytest.fixture
def lease(client):
    return lambda name="job": LeaderLease(client._system.get().connection, name, 0.01)


@pytest.fixture
def start(lease):
    """Starts a service as one more worker would."""
    threads = []

    def start(service):
        if isinstance(service, Job):
            service = Service("job", 0.01, service, leader_only=True)
        threads.append(thread := ServiceThread(service, lease(service.name) if service.leader_only else None))
        thread.start()
        return thread

    yield start
    for thread in threads:
        thread.stop()
    for thread in threads:
        thread.join(5)


@pytest.fixture
def short_lease(monkeypatch):
    monkeypatch.setattr(leader, "_SHORTEST_CHECK_SECONDS", 0.1)


@pytest.fixture
def long_lease(monkeypatch):
    """Workers check at every round, and no lease expires during a test."""
    monkeypatch.setattr(leader, "_SHORTEST_CHECK_SECONDS", 0)
    monkeypatch.setattr(leader, "_CHECKS_PER_LEASE", 60_000)


def leads(lease):
    return lease.run_if_leader(lambda: True) is True


def test_only_the_first_worker_leads_and_only_it_can_give_the_lease_up(lease):
    first, second = lease(), lease()
    assert (leads(first), leads(second), leads(lease("other"))) == (True, False, True)

    second.release()
    assert not leads(lease())
    first.release()
    assert leads(lease())


def test_a_leader_renews_its_lease(lease, redis, short_lease):
    first = lease()
    assert leads(first)
    redis.persist(KEY)

    until(lambda: leads(first) and redis.pttl(KEY) > 0, timeout=10)


def test_a_leader_that_stops_hands_over_before_its_lease_expires(start, long_lease):
    first, second = Job(), Job()
    thread = start(first)
    first.goes_on()
    start(second)
    first.goes_on()
    assert second.rounds == 0

    thread.stop()

    second.goes_on()


def test_a_leader_that_dies_is_replaced_and_does_not_take_the_lease_back(start, lease, redis, short_lease):
    first, second = lease(), Job()
    assert leads(first)

    start(second)

    second.goes_on()
    assert not leads(first)
    first.release()
    assert redis.exists(KEY)


def test_a_leader_that_fails_lets_another_lead_and_follows_once_it_works_again(start, redis, long_lease):
    first, second = Job(), Job()
    start(first)
    first.goes_on()
    start(second)

    first.fails = True
    second.goes_on()
    first.goes_on()
    first.fails = False

    def only_the_second_runs():
        before = first.rounds
        return second.goes_on() and first.rounds == before

    until(only_the_second_runs, timeout=10)


def test_every_worker_runs_the_service_if_redis_denies_the_lease(lease, redis):
    redis.execute_command("ACL", "SETUSER", "default", "-set")

    assert (leads(lease()), leads(lease()), redis.exists(KEY)) == (True, True, 0)


def test_the_sweeper_runs_while_redis_is_too_full_for_its_lease(start, bench, redis):
    plan_id = bench.ended(plan())
    redis.hset(f"executor:plan:{plan_id}", "drop_at", 0)
    redis.zadd("executor:sweeps", {plan_id: 0})
    redis.config_set("maxmemory", 1)

    start(sweeper(bench.engine))

    until(lambda: not redis.exists(f"executor:plan:{plan_id}"), timeout=10)
    assert not redis.exists("executor:leader:sweeper")


def test_a_service_that_hangs_or_fails_stops_no_other(start, caplog):
    hanging, failing, sound = Job(), Job(), Job()
    hanging.may_go_on.clear()
    failing.fails = True

    for name, job in {"hanging": hanging, "failing": failing, "sound": sound}.items():
        start(Service(name, 0.01, job))

    assert sound.goes_on()
    assert failing.goes_on()
    assert caplog.messages == ["The service failing failed: a newer format"]
    hanging.may_go_on.set()


def test_a_round_can_ask_for_the_next_one_sooner(start):
    job = Job()

    start(Service("busy", 3600, lambda: job() or 0.01))

    assert job.goes_on()


def ask_to_fork(lock):
    """Returns once the fork is waiting. The event that it returns is set when the fork has been made."""
    forked = threading.Event()

    def fork():
        lock._acquire()
        forked.set()
        lock._release()

    threading.Thread(target=fork, daemon=True).start()
    until(lambda: lock._changed._waiters)
    return forked


def test_a_fork_waits_for_a_slow_round_while_other_rounds_go_on():
    lock = ForkLock()

    with lock.shared():
        forked = ask_to_fork(lock)
        with lock.shared():
            pass
        assert not forked.is_set()

    assert forked.wait(10)


def test_rounds_that_overlap_do_not_delay_a_fork_for_ever():
    lock = ForkLock()

    def third_round():
        with lock.shared():
            return forked.is_set()

    with ThreadPoolExecutor(1) as pool, ExitStack() as second_round:
        with lock.shared():
            forked = ask_to_fork(lock)
            second_round.enter_context(lock.shared())
        until(lambda: lock._forks)
        began_after_the_fork = pool.submit(third_round)
        until(lambda: len(lock._changed._waiters) == 2)
        assert not forked.is_set()

    assert began_after_the_fork.result()
