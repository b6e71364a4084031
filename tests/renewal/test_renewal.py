"""`executor.renewal`, with only a Redis client."""

import threading
from datetime import UTC, datetime, timedelta

import pytest
from redis import Redis

from executor import renewal
from executor.renewal import Pattern, Renewer, Status, Template
from tests.support.waiting import until

OFTEN = {"ttl": 600, "interval": 0.02}


@pytest.fixture
def renewer(redis):
    with Renewer(redis) as renewer:
        yield renewer


def mortal(redis, *keys):
    for key in keys:
        redis.set(key, "x", ex=100)


def after_ticks(job, ticks=2):
    wanted = job.status().renewals + ticks
    until(lambda: job.status().renewals >= wanted)
    return job.status()


def soon(seconds):
    return datetime.now(UTC) + timedelta(seconds=seconds)


@pytest.mark.parametrize(
    "keys",
    [
        ["k:a", "k:b"],
        Template("{{ kind }}:{{ id }}", kind="k", id=["a", "b"]),
        Pattern("k:*"),
        lambda: ["k:a", b"k:b"],
    ],
)
def test_each_way_to_name_keys(renewer, redis, keys):
    mortal(redis, "k:a", "k:b", "other")

    job = renewer.register(keys, **OFTEN)

    assert [redis.ttl(key) > 100 for key in ("k:a", "k:b", "other")] == [True, True, False]
    mortal(redis, "k:a")
    assert (after_ticks(job).alive, redis.ttl("k:a") > 100) == (2, True)


def test_a_pattern_finds_keys_that_come_later_and_never_shortens_a_life(renewer, redis):
    redis.set("k:for ever", "x")
    redis.set("k:long", "x", ex=9000)
    job = renewer.register(Pattern("k:*"), **OFTEN)

    mortal(redis, "k:later")

    assert after_ticks(job).alive == 3
    assert (redis.ttl("k:for ever"), redis.ttl("k:long") > 600, redis.ttl("k:later") > 100) == (
        -1,
        True,
        True,
    )


def test_pause_resume_and_cancel(renewer, redis):
    job, clock = renewer.register("k", **OFTEN), renewer.register("clock", **OFTEN)

    def is_renewed():
        after_ticks(clock)
        mortal(redis, "k")
        after_ticks(clock, 4)
        return redis.ttl("k") > 100

    job.pause()
    assert (job.status().state, is_renewed(), renewer.counters().paused) == ("PAUSED", False, 1)
    job.resume()
    assert (job.status().state, is_renewed()) == ("ACTIVE", True)
    job.cancel()
    job.resume()
    assert (job.status().state, is_renewed(), renewer.counters().active) == ("CANCELLED", False, 1)


def test_a_computed_ttl_and_one_until_a_deadline(renewer, redis):
    mortal(redis, "computed", "until")

    growing = renewer.register(
        "computed", ttl=lambda status: 1000 * (status.renewals + 1), interval=0.01, stop=renewal.count(3)
    )
    renewer.register("until", ttl=renewal.until(moment := soon(500)))
    passing = renewer.register("until", ttl=renewal.until(soon(0.2)))

    until(lambda: growing.status().state == passing.status().state == "STOPPED")
    assert (growing.status().renewals, 2000 < redis.ttl("computed") <= 3000) == (3, True)
    assert redis.expiretime("until") == pytest.approx(moment.timestamp(), abs=30)


def test_intervals():
    assert renewal.fraction(0.25)(Status(ttl=60)) == 15
    assert [renewal.exponential(1, longest=5)(Status(renewals=number)) for number in (1, 2, 3, 4, 10**6)] == [
        1,
        2,
        4,
        5,
        5,
    ]
    spread = {renewal.jittered(renewal.fraction(0.5), share=0.2)(Status(ttl=20)) for _ in range(50)}
    assert (len(spread) > 1, min(spread) >= 8, max(spread) <= 10) == (True, True, True)


def test_an_interval_never_outgrows_the_ttl(renewer):
    after_ticks(renewer.register("k", ttl=0.05, interval=renewal.exponential(3600)))

    with pytest.raises(ValueError, match="less than `ttl`"):
        renewer.register("k", ttl=10, interval=10)


@pytest.mark.parametrize(
    "terms",
    [
        lambda: {"stop": renewal.no_keys_left},
        lambda: {"stop": threading.Event()},
        lambda: {"stop": renewal.any_of(renewal.no_keys_left)},
        lambda: {"stop": renewal.deadline(1e9)},
        lambda: {"interval": "30s"},
    ],
)
def test_terms_of_the_wrong_type_are_refused(renewer, terms):
    with pytest.raises(TypeError, match=r"must be|is a datetime"):
        renewer.register("k", ttl=60, **terms())


def test_a_key_that_cannot_be_sent_is_refused(renewer):
    with pytest.raises(UnicodeEncodeError):
        renewer.register(["k", "\ud800"], ttl=60)


def test_a_renewal_whose_keys_are_all_gone_shows_in_the_health(renewer):
    renewer.register("session:*", ttl=60)

    assert renewer.health().problems == ("1 of 1 renewals are without any of their keys",)


def test_each_stop(renewer, redis):
    mortal(redis, "k")
    event = threading.Event()
    signal, gone = renewal.signal(event), renewal.no_keys_left()
    stops = [
        renewal.deadline(soon(0.1)),
        renewal.any_of(signal, renewal.count(2)),
        signal,
        gone,
        renewal.all_of(signal, gone),
    ]
    *jobs, never = [renewer.register("k", **OFTEN, stop=stop) for stop in [*stops, None]]

    def stopped(count):
        until(lambda: all(job.status().state == "STOPPED" for job in jobs[:count]))
        after_ticks(never, 3)
        return sum(job.status().state == "STOPPED" for job in jobs)

    assert stopped(2) == 2
    event.set()
    assert stopped(3) == 3
    redis.delete("k")
    assert (stopped(5), never.status().state) == (5, "ACTIVE")


def test_a_key_that_fails_or_vanishes_is_reported_and_stops_no_other(redis_server, redis, caplog):
    redis.execute_command("ACL", "SETUSER", "app", "on", "nopass", "~k:*", "+@all")
    mortal(redis, "k:good", "k:gone", "forbidden", "k:other")
    with (
        Redis.from_url(redis_server.url, username="app", password="any") as limited,
        Renewer(limited) as renewer,
    ):
        job = renewer.register(["forbidden", "k:gone", "k:good"], **OFTEN)
        broken = renewer.register(lambda: 1 / 0, **OFTEN)
        other = renewer.register("k:other", **OFTEN)
        redis.delete("k:gone")

        status = after_ticks(job, 3)

        assert (status.alive, status.missing, list(status.failed)) == (1, ("k:gone",), ["forbidden"])
        assert (broken.status().error, after_ticks(other).alive) == ("ZeroDivisionError: division by zero", 1)
        assert "2 of 3 renewals are failing" in renewer.health().problems
        counters = renewer.counters()
        assert min(counters.turns, counters.keys_renewed, counters.keys_missing, counters.keys_failed) > 0
    assert caplog.text.count("'k:gone' does not exist") == 1
    assert renewer.health().problems == ("the timer has stopped",)


def test_it_goes_on_when_redis_is_back(renewer, redis_server, redis):
    mortal(redis, "k")
    job = renewer.register("k", **OFTEN, stop=renewal.no_keys_left())

    redis_server.kill("SIGTERM")
    redis_server.process.wait()
    until(lambda: job.status().failed)
    assert not renewer.health()
    redis_server.start()

    until(lambda: job.status().alive and renewer.health())


def test_a_slow_function_delays_no_other_and_shows_in_the_health(renewer):
    released, calls = threading.Event(), []

    def keys():
        if calls:
            released.wait(60)
        calls.append(1)
        return []

    renewer.register(keys, **OFTEN)
    other = renewer.register("k", **OFTEN)

    until(lambda: "1 of 2 renewals are overdue" in renewer.health().problems)
    after_ticks(other)
    released.set()


def test_many_renewals_share_one_thread_and_their_round_trips(renewer, redis):
    threads = threading.active_count()
    jobs = [renewer.register(f"k:{number}", ttl=600, interval=300) for number in range(1000)]
    for job in jobs:
        job.pause()
    reads = redis.info("stats")["total_reads_processed"]

    with renewer._changed:
        for job in jobs:
            job.resume()

    until(lambda: renewer.counters().turns == 2000)
    assert redis.info("stats")["total_reads_processed"] - reads < 100
    assert threading.active_count() <= threads
