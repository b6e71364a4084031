"""A derived value stays hidden under later claims, which never render the expression that gave it."""

import logging
import os
import threading
from base64 import b64encode
from dataclasses import replace

import pytest

from executor.domain.outcomes import Fault
from executor.settings import LogFormat
from executor.telemetry.logs import Formatter
from executor.templates.secrets import Secrets
from tests.support.bench import probe
from tests.support.plans import plan, stage
from tests.support.renewals import LONG, RENEW, land, take_early

ENVIRONMENT = {"EXECUTOR_SECRET_PW": "hunter-two"}
UPPER = "{{ secret('PW') | upper }}"


@pytest.fixture(autouse=True)
def secret(bench, monkeypatch):
    monkeypatch.setenv(*next(iter(ENVIRONMENT.items())))
    bench.runner = replace(bench.runner, secrets=Secrets(ENVIRONMENT))


def echo_all(bench):
    """The probe `echo` fails with the name of each probe that has run, as a target that remembers would."""

    def echo(_):
        raise Fault(" ".join(name for name in bench.ran() if name not in ("echo", "mint")), code="ECHO")

    bench.probes["echo"] = echo


@pytest.mark.parametrize(
    "template",
    [
        UPPER,
        "{{ (tenant.id ~ secret('PW')) | reverse }}",
        "{% for _ in range(20) %}{{ secret('PW') | random }}{% endfor %}",
    ],
)
def test_in_a_later_stage(bench, template):
    echo_all(bench)

    plan_id = bench.ended(plan(stage("a", probe(template)), stage("b", probe("echo"))))

    assert bench.task(plan_id).failure.message == "[secret]"


def test_in_an_undo_after_the_outputs_are_gone(bench):
    echo_all(bench)
    plan_id = bench.ended(plan(stage("a", probe(UPPER), rollback=[probe("echo")])))
    bench.redis.hdel(f"executor:task:{bench.task(plan_id).id}", "outputs")

    bench.client.rollback(plan_id)
    bench.drain()

    assert bench.task(plan_id).failure.message == "[secret]"


def test_after_a_retry_has_replaced_the_output_that_went_into_it(bench):
    echo_all(bench)
    nonces = iter(["first", "second"])
    bench.probes["mint"] = lambda _: next(nonces)
    mixed = probe("{{ (steps.nonce ~ secret('PW')) | reverse }}")
    plan_id = bench.ended(plan(stage("a", probe("mint", id="nonce"), mixed, probe("echo"))))

    bench.client.retry(plan_id)
    bench.drain()

    assert bench.task(plan_id).failure.message == "[secret] [secret]"
    assert "retnuh" not in repr(bench.redis.hgetall(f"executor:task:{bench.task(plan_id).id}"))


def test_an_output_is_sealed_even_before_the_step_that_derives_its_value(bench):
    bench.probes["mint"] = lambda _: {"now": "HUNTER-TWO", "state": "ready"}
    use = probe("{{ steps.it.now }} {{ steps.it.state | upper }}")
    echo_all(bench)

    plan_id = bench.ended(
        plan(stage("a", probe("mint", id="it")), stage("b", use, probe(UPPER), probe("echo")))
    )

    assert bench.ran()[1] == "HUNTER-TWO READY"
    assert bench.task(plan_id).failure.message == "[secret] READY [secret]"
    assert "HUNTER" not in repr(bench.redis.hgetall(f"executor:task:{bench.task(plan_id).id}"))


def test_any_worker_can_renew_a_key_that_is_named_by_one(bench):
    bench.redis.set("HUNTER-TWO", "x", ex=60)
    bench.ended(plan(stage("a", {**RENEW, "keys": UPPER}, LONG)))
    (renewal,) = take_early(bench)
    bench.redis.expire("HUNTER-TWO", 60)

    land(bench, renewal)

    assert "HUNTER" not in repr(renewal)
    assert bench.redis.ttl("HUNTER-TWO") > 60


@pytest.mark.parametrize("format", LogFormat)
def test_in_the_log_lines_of_a_step_and_of_its_threads(bench, format):
    lines = []

    def log():
        message = f"<HUNTER-TWO> <{b64encode(b'HUNTER-TWO').decode()}>"
        lines.append(
            Formatter(format, Secrets(os.environ).redact).format(logging.makeLogRecord({"msg": message}))
        )

    def step(_):
        log()
        thread = threading.Thread(target=log)
        thread.start()
        thread.join()

    bench.probes["log"] = step

    bench.ended(plan(stage("a", probe(UPPER)), stage("b", probe("log"))))

    assert ["<[secret]> <[secret]>" in line for line in lines] == [True, True]


@pytest.mark.parametrize("blank", ["", " \n"])
def test_a_blank_secret_is_missing_and_is_not_written(bench, blank):
    bench.runner = replace(bench.runner, secrets=Secrets({"EXECUTOR_SECRET_PW": blank}))
    bench.redis.set("pw", "real")

    plan_id = bench.ended(plan(stage("a", {"type": "redis_write", "key": "pw", "value": UPPER})))

    assert "EXECUTOR_SECRET_PW is empty on the worker" in bench.task(plan_id).failure.message
    assert bench.redis.get("pw") == "real"


@pytest.mark.parametrize("op", [{"op": "zadd", "score": 1}, {"op": "lpush"}])
def test_an_undo_that_falls_short_does_not_name_a_sensitive_member(bench, op):
    write = {"type": "redis_write", "key": "keys", "value": "sk-live-1", "sensitive": True, **op}
    plan_id = bench.ended(plan(stage("a", write)))
    bench.redis.delete("keys")
    bench.redis.zadd("keys", {"sk-live-1": 2})

    bench.client.rollback(plan_id)
    bench.drain()

    task = bench.task(plan_id)
    assert task.failure or task.not_undone
    assert "sk-live" not in task.model_dump_json()


@pytest.mark.parametrize("where", [{"key": "pw"}, {"key": "pw", "field": "t0"}])
@pytest.mark.parametrize(
    ("sensitive", "shown"), [(True, "[secret] [secret]"), (False, "sk-live-1 SK-LIVE-1")]
)
def test_the_previous_value_of_a_key_that_contained_a_secret_is_secret(bench, where, sensitive, shown):
    def write(**keys):
        return {"type": "redis_write", **keys}

    echo_all(bench)
    bench.ended(plan(stage("a", write(**where, value="sk-live-1", sensitive=sensitive))))
    replacing = stage(
        "a", write(**where, value="off", id="w"), write(key="old", value="{{ steps.w.previous }}")
    )
    using = stage(
        "b", probe("{{ steps.w.previous }}"), probe("{{ steps.w.previous | upper }}"), probe("echo")
    )

    plan_id = bench.ended(plan(replacing, using))

    (change,) = bench.client.diff(plan(stage("a", write(key="old", op="delete")))).tenants[0].changes
    assert (bench.task(plan_id).failure.message, change.current) == (shown, shown.split()[0])
    assert bench.redis.get("old") == "sk-live-1"
