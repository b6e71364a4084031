"""`executor.ack`, with only a Redis client."""

import json
import re
import subprocess
import sys
import threading

import pytest
from redis import Redis
from redis.asyncio import Redis as AsyncRedis

from executor.ack import Endpoint, HSet, LPush, SAdd, Set, ZAdd, acknowledge, exponential, fixed
from tests.support.processes import unused_port
from tests.support.target import Reply
from tests.support.waiting import until

NEW, OLD = {"version": "42"}, {"version": "41"}
TEXT = '{"version":"42"}'


@pytest.fixture
def ack(redis):
    def ack(write=None, **keys):
        given = {"channel": "changed", "verify": lambda: "42", "retry": fixed(0.01, attempts=3), **keys}
        return acknowledge(redis, write or Set("cfg", NEW), **given)

    return ack


@pytest.fixture
def heard(redis):
    """Gives the messages that have come on the channel."""
    with redis.pubsub() as changes:
        changes.subscribe("changed")
        until(changes.get_message)

        def heard():
            redis.publish("changed", "that is all")
            messages = (until(changes.get_message)["data"] for _ in range(10_000))
            return list(iter(messages.__next__, "that is all"))

        yield heard


@pytest.mark.parametrize("ttl", [None, 60])
def test_each_write(ack, redis, ttl):
    writes = [
        Set("string", NEW, ttl=ttl),
        HSet("field", "acme", NEW, ttl=ttl),
        HSet("fields", fields={"version": 42, "units": ["green"]}, ttl=ttl),
        LPush("list", NEW, ttl=ttl),
        SAdd("set", NEW, ttl=ttl),
        ZAdd("zset", NEW, 1.5, ttl=ttl),
    ]

    assert all(ack(write).ok for write in writes)

    assert [redis.get("string"), redis.hget("field", "acme"), *redis.lrange("list", 0, -1)] == [TEXT] * 3
    assert redis.hgetall("fields") == {"version": "42", "units": '["green"]'}
    assert (redis.smembers("set"), redis.zscore("zset", TEXT)) == ({TEXT}, 1.5)
    assert {redis.ttl(write.key) > 0 for write in writes} == {ttl is not None}


@pytest.mark.parametrize(
    ("footprint", "value", "answer", "expected"),
    [
        ("meta.rev", {"meta": {"rev": 7}}, {"meta": {"rev": "7"}}, 7),
        ("$.meta.rev", '{"meta": {"rev": 7}}', {"meta": {"rev": 7}}, 7),
        (re.compile(r"rev=(\d+)"), "a=1 rev=7", b"running rev=7", "7"),
        (lambda value: len(value["routes"]), {"routes": [1, 2]}, {"routes": "ab"}, 2),
        ("@", "1.10", b"1.10\n", "1.10"),
    ],
)
def test_each_kind_of_footprint(ack, target, footprint, value, answer, expected):
    target.on("/", Reply(200, answer))

    result = ack(Set("cfg", value), footprint=footprint, verify=target.url)

    assert (result.status, result.expected, result.attempts) == ("SUCCESS", expected, 1)


def test_a_version_is_not_a_number(ack, target):
    target.on("/", Reply(200, b"1.1"))

    assert ack(Set("cfg", "1.10"), footprint="@", verify=target.url).status == "MISMATCH"


@pytest.mark.parametrize(
    "keys",
    [
        {"footprint": "revision"},
        {"footprint": "[a, b]"},
        {"footprint": "a b"},
        {"verify": []},
        {"message": "{{ no }}"},
    ],
)
def test_what_cannot_work_is_refused_before_the_write(ack, redis, keys):
    with pytest.raises(ValueError, match=r"footprint|JMESPath|endpoint|message"):
        ack(**keys)

    assert not redis.exists("cfg")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (Set("cfg", {**NEW, "on": 1}), Set("cfg", {**NEW, "on": True})),
        (HSet("cfg", "acme", NEW), HSet("cfg", "acme", {**NEW, "unit": "green"}, ttl=60)),
        (HSet("cfg", fields=NEW), HSet("cfg", fields={**NEW, "unit": "green"})),
        (ZAdd("cfg", NEW, 0.1), ZAdd("cfg", NEW, 2)),
    ],
)
def test_a_change_that_keeps_its_footprint_is_refused_and_a_repeat_is_not(ack, redis, heard, first, second):
    assert [ack(first).ok, ack(first).ok] == [True, True]
    before = redis.dump("cfg")

    with pytest.raises(ValueError, match="its footprint stays 42"):
        ack(second)

    assert (redis.dump("cfg"), redis.ttl("cfg"), len(heard())) == (before, -1, 2)


@pytest.mark.parametrize("item", [LPush, SAdd, lambda key, value: ZAdd(key, value, 1)])
def test_a_new_item_whose_footprint_a_client_reports_already_is_refused(ack, redis, item):
    assert [ack(item("cfg", NEW)).ok, ack(item("cfg", NEW)).ok] == [True, True]
    before = redis.dump("cfg")

    with pytest.raises(ValueError, match="reports the footprint 42 already"):
        ack(item("cfg", {**NEW, "unit": "green"}))

    assert redis.dump("cfg") == before
    assert ack(item("cfg", {"version": "43"}), verify=iter(["42", "43"]).__next__).ok


def test_a_value_that_arrives_just_before_the_write_is_compared_too(ack, redis):
    redis.set("cfg", json.dumps(OLD))

    def footprint(value):
        if value == OLD:
            redis.set("cfg", json.dumps({**NEW, "unit": "theirs"}))
        return value["version"]

    with pytest.raises(ValueError, match="its footprint stays 42"):
        ack(footprint=footprint)


@pytest.mark.parametrize("old", [("SET", b"\xff"), ("SET", "{}"), ("RPUSH", "a list")])
def test_an_old_value_with_no_footprint_is_replaced(ack, redis, old):
    redis.execute_command(old[0], "cfg", old[1])

    assert (ack(footprint=lambda value: value["version"]).ok, redis.get("cfg")) == (True, TEXT)


@pytest.mark.parametrize("keys", [{"retry": 3}, {"timeout": "3s"}])
def test_an_argument_of_the_wrong_type_is_refused_before_the_write(ack, redis, keys):
    with pytest.raises(TypeError, match=f"`{next(iter(keys))}` must be"):
        ack(**keys)

    assert not redis.exists("cfg")


def test_an_asyncio_client_is_refused():
    with pytest.raises(TypeError, match="synchronous"):
        acknowledge(AsyncRedis(), Set("cfg", {"version": 1}), channel="cfg", verify=lambda: 1)


def test_a_function_that_hangs_does_not_keep_the_process_alive(redis_server):
    script = f"""
import threading, redis
from executor.ack import Set, acknowledge
client, write = redis.Redis.from_url({redis_server.url!r}), Set("cfg", {{"version": 1}})
print(acknowledge(client, write, channel="cfg", verify=threading.Event().wait, timeout=0.2).status)
"""

    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60) == "TIMEOUT\n"


def test_the_message_is_a_template_and_the_value_is_not(ack, heard):
    value = {"version": "42", "note": '{{ 7 * 7 }} "x"'}

    ack(
        HSet("cfg", "acme", value),
        message={"at": "{{ key }}/{{ field }}@{{ footprint }}", "note": "{{ value.note }}"},
    )

    assert [json.loads(message) for message in heard()] == [{"at": "cfg/acme@42", "note": value["note"]}]


def test_endpoints_of_each_kind_are_asked_at_once(ack, target):
    together = threading.Barrier(3, timeout=20)
    target.on("/get", lambda _: (together.wait(), Reply(200, NEW))[1])
    target.on("/post", lambda _: (together.wait(), Reply(200, {"data": NEW}))[1])
    post = Endpoint(
        f"{target.url}/post", json={"key": "cfg"}, headers={"X-Token": "t"}, footprint="data.version"
    )

    result = ack(verify=[f"{target.url}/get", post, lambda: (together.wait(), NEW)[1]])

    assert [(report.expected, report.actual) for report in result.reports] == [("42", "42")] * 3
    (seen,) = target.requests("/post")
    assert (seen.method, seen.body, seen.headers["x-token"]) == ("POST", b'{"key":"cfg"}', "t")


def test_a_client_on_the_old_version_is_asked_again_and_told_again(ack, target, heard):
    target.on("/", Reply(200, OLD), Reply(503), Reply(200, NEW))

    result = ack(verify=target.url)

    assert (bool(result), result.attempts, heard()) == (True, 3, ["cfg", "cfg"])


def test_one_stale_replica_of_five_fails_it(ack, target):
    target.on("/", lambda seen: Reply(200, OLD if seen.path == "/3" else NEW))

    result = ack(verify=[f"{target.url}/{number}" for number in range(5)])

    assert (bool(result), result.status, result.attempts) == (False, "MISMATCH", 3)
    assert [report.actual for report in result.reports] == ["42", "42", "42", "41", "42"]
    assert f"{target.url}/3: reports 41, expected 42" in str(result)


def test_the_deadline_ends_the_attempts_and_a_function_that_hangs(ack):
    released = threading.Event()

    stale = ack(verify=lambda: "41", retry=fixed(3600), timeout=0.5)
    hung = ack(verify=released.wait, timeout=0.2)

    released.set()
    assert (stale.status, stale.reports[0].actual) == ("TIMEOUT", "41")
    assert (hung.status, hung.reports[0].error, hung.seconds >= 0.2) == ("TIMEOUT", "timed out", True)


def test_errors_of_endpoints_and_of_redis(ack, redis):
    redis.set("text", "x")

    unreachable = ack(verify=[f"http://127.0.0.1:{unused_port()}", lambda: 1 / 0, lambda: "42"])
    wrong_type = ack(HSet("text", "acme", NEW, ttl=5))
    no_redis = acknowledge(
        Redis(port=unused_port(), host="127.0.0.1", retry=None), Set("k", NEW), channel="c", verify=dict
    )

    assert [result.status for result in (unreachable, wrong_type, no_redis)] == ["ERROR"] * 3
    assert [report.ok for report in unreachable.reports] == [False, False, True]
    assert ("WRONGTYPE" in wrong_type.error, wrong_type.attempts, redis.ttl("text")) == (True, 0, -1)


def test_retries(ack):
    assert [exponential(1, max_delay=5, attempts=5)(made) for made in range(1, 6)] == [1, 2, 4, 5, None]
    assert [fixed(2)(made) for made in (1, 10_000)] == [2, 2]
    assert ack(verify=lambda: "41", retry=lambda made: 0 if made < 7 else None).attempts == 7


def test_the_libraries_load_no_celery():
    program = "import sys, executor.ack, executor.renewal; sys.exit('celery' in sys.modules)"

    subprocess.run([sys.executable, "-c", program], check=True)
