"""What a verification finds for a tenant."""

import json

import pytest

from executor import Refused
from tests.support.bench import probe
from tests.support.commands import WITH_SHELL, command
from tests.support.plans import plan, post, stage
from tests.support.target import HANG_UP, Reply
from tests.support.waiting import until

SECRET = "hunter2-hunter2"


@pytest.fixture
def settings(monkeypatch):
    monkeypatch.setenv("EXECUTOR_SECRET_TOKEN", SECRET)
    return WITH_SHELL


def write(key="route", **keys):
    return {"type": "redis_write", "key": f"{key}:{{{{ tenant.id }}}}", **(keys or {"value": "green"})}


def check(target, name="health", **keys):
    url = f"{target.url}/{name}/{{{{ tenant.id }}}}"
    return {"type": "health_check", "url": url, "expect": {"ok": True}, "interval": "1h", **keys}


def everything_in(redis):
    skipped = ("executor:verif", "executor:audit")
    return {
        key: redis.execute_command("DUMP", key, NEVER_DECODE=True)
        for key in redis.scan_iter()
        if not key.startswith(skipped)
    }


def test_a_changed_value_differs_and_nothing_is_changed_or_sent_again(bench, verify, redis, target):
    target.on("/health", Reply(body={"ok": True}))
    steps = write(), post(target, "reload"), check(target, id="answer", attempts=1)
    plan_id = bench.ended(plan(stage("switch", *steps), tenants=3))
    redis.set("route:t1", "blue")
    redis.delete("route:t2")
    before = everything_in(redis)

    assert verify(plan_id) == {
        "t0": "in_sync: 1 write in place; the check in stage switch passes",
        "t1": "differs: stage switch: route:t1 has another value than the plan wrote",
        "t2": "differs: stage switch: route:t2 no longer has the value that the plan wrote",
    }
    assert everything_in(redis) == before
    assert (len(target.paths("/reload")), len(target.paths("/health"))) == (3, 6)
    assert all(redis.pttl(key) != -1 for key in redis.keys("executor:verif*"))


@pytest.mark.parametrize(
    ("writes", "meddling", "result"),
    [
        ([{"value": "a"}, {"value": "b"}], "PING", "in_sync"),
        ([{"fields": {"a": 1, "b": 2}}], "HSET k:t0 other 3", "in_sync"),
        ([{"fields": {"a": 1, "b": 2}}, {"field": "a", "value": 5}], "HSET k:t0 b 3", "differs"),
        ([{"op": "zadd", "value": "m", "score": 1.5}], "ZADD k:t0 2 m", "differs"),
        ([{"op": "sadd", "value": "m"}], "SET k:t0 m", "differs"),
        ([{"op": "delete"}], "SET k:t0 back", "differs"),
        ([{"op": "delete"}, {"op": "sadd", "value": "m"}], "SADD k:t0 extra", "differs"),
        ([{"value": "a", "ttl": "1h"}], "DEL k:t0", "differs"),
        ([{"value": "a", "ttl": "1h"}], "PERSIST k:t0", "differs"),
        ([{"op": "lpush", "value": "job"}], "LPOP k:t0", "unknown"),
    ],
)
def test_each_kind_of_write_is_compared(bench, verify, redis, writes, meddling, result):
    plan_id = bench.ended(plan(stage("only", *(write("k", **keys) for keys in writes))))
    assert verify(plan_id)["t0"].startswith("in_sync")
    redis.execute_command(*meddling.split())
    assert verify(plan_id)["t0"].startswith(result)


def test_a_key_that_has_expired_as_planned_is_neither_a_difference_nor_a_proof(bench, verify, redis):
    flag = stage("flag", write("flag", value="on", ttl="50ms"))
    plan_id = bench.ended(plan(flag, stage("switch", write(), when="{{ tenant.id == 't0' }}"), tenants=2))
    until(lambda: not redis.keys("flag:*"))
    assert verify(plan_id) == {
        "t0": "in_sync: 1 write in place; 1 write expired",
        "t1": "unknown: all that the plan wrote has expired, so there is nothing left to verify",
    }


def test_a_failing_check_is_tried_briefly_and_no_answer_is_unknown(bench, verify, target):
    target.on("/health/t0", Reply(body={"ok": True}), Reply(503), Reply(body={"ok": True}))
    for tenant, reply in {"t1": Reply(body={"ok": False}), "t2": HANG_UP, "t3": Reply(401)}.items():
        target.on(f"/health/{tenant}", Reply(body={"ok": True}), reply)
    plan_id = bench.ended(plan(stage("only", check(target, attempts=1)), tenants=4))

    results = [found.partition(":")[0] for found in verify(plan_id).values()]
    assert results == ["in_sync", "differs", "unknown", "unknown"]
    assert len(target.paths("/health/t1")) == 1 + 3


def test_an_ack_is_asked_again_without_a_write_or_a_message(bench, verify, redis, target):
    redis.set("conf", json.dumps({"version": 1}))
    target.on("/client", Reply(body={"version": 2}))
    ack = {
        "type": "ack",
        "write": {"key": "conf", "value": {"version": 2}},
        "publish": {"channel": "news", "message": "go"},
        "verify": {"url": f"{target.url}/client"},
    }
    plan_id = bench.ended(plan(stage("only", ack)))
    redis.config_resetstat()
    assert verify(plan_id)["t0"].startswith("in_sync")
    target.on("/client", Reply(body={"version": 1}))
    assert "the footprint is 1, expected 2" in verify(plan_id)["t0"]
    assert "cmdstat_publish" not in redis.info("commandstats")


def test_a_read_only_command_is_repeated_and_another_is_not(bench, verify, tmp_path):
    steps = command("echo ran >> made"), command("test -s made", read_only=True)
    plan_id = bench.ended(plan(stage("only", *steps)))
    assert verify(plan_id)["t0"].startswith("in_sync")
    (tmp_path / "made").unlink()
    assert verify(plan_id) == {"t0": "differs: stage only: sh exited with code 1"}


def test_what_cannot_be_read_is_never_a_pass(bench, verify, redis, target):
    target.on("/", Reply(body={"ok": True}))
    unchecked = stage("blind", check(target, "old", attempts=1), probe("act"), when="{{ tenant.id == 't0' }}")
    written = stage("switch", write(), when="{{ tenant.id in ['t1', 't3'] }}")
    plan_id = bench.ended(plan(unchecked, written, tenants=4))
    redis.delete(f"executor:journal:{plan_id}-1")
    other = bench.submit(plan(stage("a"), stage("b"), tenants=["t3"]))
    bench.run(*bench.take())

    assert verify(plan_id) == {
        "t0": "unknown: the plan made no Redis write to read again, and ran no check after its first change",
        "t1": "unknown: the journal of stage switch has been lost",
        "t2": "unknown: every stage was skipped, so there is nothing to verify",
        "t3": f"unknown: plan {other} is changing the tenant",
    }
    with pytest.raises(Refused, match="nothing to verify"):
        verify(other)
    assert verify(other, tenants="t3") == {"t3": "unknown: its Task is RUNNING"}


def test_only_a_related_later_plan_supersedes_even_during_the_check(bench, verify, target):
    target.on("/health", Reply(body={"ok": True}))
    plan_id = bench.ended(plan(stage("switch", write(), check(target, attempts=1)), tenants=2))
    bench.ended(plan(stage("unrelated", write("other")), tenants=["t0"]))
    later = []

    def change_meanwhile(_):
        later.append(bench.ended(plan(stage("switch", write(value="red")), tenants=["t1"])))
        return Reply(body={"ok": True})

    target.forget()
    target.on("/health/t1", change_meanwhile)
    target.on("/health/t0", Reply(body={"ok": True}))
    found = verify(plan_id)
    assert found["t0"].startswith("in_sync")
    assert found["t1"] == f"superseded: plan {later[0]} has changed the tenant since"


def test_a_later_plan_that_shares_only_a_url_explains_a_failed_check_but_hides_nothing_else(
    bench, verify, redis, target
):
    # The prefix that is set first answers.
    for prefix in ("/health/t2", "/"):
        target.on(prefix, Reply(body={"ok": True}))
    plan_id = bench.ended(
        plan(stage("a", write(), post(target, "reload"), check(target, attempts=1)), tenants=3)
    )
    bench.ended(plan(stage("a", post(target, "reload")), tenants=3))
    redis.set("route:t1", "by hand")
    target.on("/health/t2", Reply(body={"ok": False}))

    assert [found.partition(":")[0] for found in verify(plan_id).values()] == [
        "in_sync",
        "differs",
        "superseded",
    ]


def test_no_detail_shows_a_secret_or_a_sensitive_value(bench, verify, redis, target):
    target.on("/login", Reply(body={"ticket": "ticket-12345"}))
    target.on("/health", Reply(body={"ok": True}))
    steps = [
        post(target, "login", id="login", sensitive=True),
        write("{{ secret('TOKEN') }}"),
        check(target, attempts=1, params={"key": "{{ secret('TOKEN') }}"}),
    ]
    plan_id = bench.ended(plan(stage("only", *steps), tenants=2))
    redis.delete(f"{SECRET}:t0")
    redis.hdel(f"executor:task:{plan_id}-1", "outputs")
    target.on("/health", Reply(500, f"bad {SECRET} ticket-12345"))

    found = verify(plan_id)
    assert "the key of step 2 no longer has" in found["t0"]
    assert "answered 500" in found["t0"]
    assert found["t1"].endswith("HTTP_500; the rest is withheld, because a sensitive output has expired")
    assert "hunter2" not in str(found)
    assert "12345" not in str(found)


def test_a_check_that_needs_an_expired_output_is_unknown(bench, verify, redis, target):
    target.on("/", Reply(body={"ok": True}))
    expect = {"ok": "{{ steps.made.body.ok | default(true) }}"}
    plan_id = bench.ended(
        plan(stage("only", post(target, "make", id="made"), check(target, attempts=1, expect=expect)))
    )
    assert verify(plan_id)["t0"].startswith("in_sync")
    redis.hdel(f"executor:task:{plan_id}-0", "outputs")
    assert verify(plan_id)["t0"].startswith("unknown")


def test_every_check_of_the_final_state_is_repeated(bench, verify, target):
    for name in ("draining", "api", "jobs"):
        target.on(f"/{name}", Reply(body={"ok": True, "step": 1}))
    passing_state = check(target, "jobs", expect={"step": 1}, attempts=1)
    change = write(), check(target, "draining", attempts=1), post(target, "reload")
    confirm = check(target, "api", attempts=1), passing_state, check(target, "jobs", attempts=1)
    plan_id = bench.ended(plan(stage("change", *change), stage("confirm", *confirm)))
    target.on("/draining", Reply(body={"ok": False}))
    target.on("/jobs", Reply(body={"ok": True, "step": 2}))
    found = verify(plan_id)["t0"]

    target.on("/api", Reply(body={"ok": False}))

    assert verify(plan_id)["t0"].startswith("differs: stage confirm: GET")
    assert found == "in_sync: 1 write in place; the last 2 checks pass"
