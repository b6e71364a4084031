"""Each way in which a value reaches Redis has a limit, and the largest pass through few scripts."""

import pytest

from executor import InvalidPlan, InvalidSchedule
from executor.domain import limits
from tests.support.bench import probe
from tests.support.plans import plan, stage
from tests.support.rollbacks import roll_back

MIB = limits.MIB
# Two bytes for each character, so that only its size in bytes is past a limit. It reads an output, so
# that only a worker can render it.
OVER = "{{ 'é' * steps.one * %d }}"
VALUE, MEMBER, KEY = (OVER % (limit // 2 + 1) for limit in (10 * MIB, MIB, 64 * limits.KIB))
WRITE = {"type": "redis_write", "key": "k"}


def traffic(redis):
    stats = redis.info("stats")
    return stats["total_net_input_bytes"] + stats["total_net_output_bytes"]


TOO_LARGE = [
    {**WRITE, "value": VALUE},
    {**WRITE, "fields": dict.fromkeys("ab", OVER % (3 * MIB))},
    {**WRITE, "op": "sadd", "value": MEMBER},
    {**WRITE, "op": "delete", "field": MEMBER},
    {**WRITE, "key": KEY, "value": 1},
    {"type": "publish", "channel": "c", "message": VALUE},
    {"type": "publish", "channel": KEY, "message": 1},
    {"type": "celery_task", "name": "shop.it", "kwargs": {"a": VALUE}},
    {"type": "celery_task", "name": "shop.it", "queue": KEY},
    {"type": "renew", "ttl": "1h", "keys": [f"{at}{OVER % 30_000}" for at in range(40)]},
    {
        "type": "ack",
        "write": {"key": "k", "value": {"version": 1}},
        "publish": {"channel": "c", "message": VALUE},
        "verify": {"url": "http://127.0.0.1:1/"},
    },
]


def test_a_step_past_a_limit_fails_before_it_sends_anything(bench, redis):
    bench.probes["first"] = lambda _: 1
    for step in TOO_LARGE:
        before = traffic(redis)

        task = bench.task(bench.ended(plan(stage("only", probe("first", id="one"), step))))

        # The templates' own limit may be the first to refuse it.
        assert task.failure.code in ("INVALID_STEP", "TEMPLATE"), step
        assert "MiB" in task.failure.message or "KiB" in task.failure.message
        assert not redis.exists("k", "celery")
        assert traffic(redis) - before < MIB // 2


def test_a_key_that_is_written_out_is_refused_at_submit(bench):
    with pytest.raises(InvalidPlan, match="limit of 64 KiB"):
        bench.submit(plan(stage("only", {**WRITE, "key": "k" * 70_000, "value": 1})))


@pytest.mark.parametrize(
    ("fill", "step"),
    [
        (lambda redis: redis.setrange("k", 11 * MIB, "x"), {"value": 1}),
        (
            lambda redis: redis.hset("k", mapping=dict.fromkeys("ab", "x" * 6 * MIB)),
            {"fields": {"a": 1, "b": 1}},
        ),
        (lambda redis: redis.hset("k", mapping=dict.fromkeys("abc", "x" * 7 * MIB)), {"op": "delete"}),
    ],
)
def test_what_is_too_large_to_replace_is_not_read(bench, redis, fill, step):
    fill(redis)
    redis.config_resetstat()

    task = bench.task(bench.ended(plan(stage("only", {**WRITE, **step}))))

    assert task.failure.code == "TOO_LARGE"
    assert traffic(redis) < MIB
    assert "cmdstat_dump" not in redis.info("commandstats")


def test_a_rollback_does_not_read_what_has_grown_too_large(bench, redis):
    plan_id = bench.ended(plan(stage("only", {**WRITE, "value": 1})))
    redis.setrange("k", 11 * MIB, "x")
    redis.config_resetstat()

    roll_back(bench, plan_id)

    assert [letter.code for letter in bench.client.dead_letters()] == ["CHANGED"]
    assert traffic(redis) < MIB


def test_a_write_whose_journal_entry_is_too_large_is_not_made(bench, redis, monkeypatch):
    monkeypatch.setattr(limits, "JOURNAL_ENTRY_BYTES", 1000)

    task = bench.task(bench.ended(plan(stage("only", {**WRITE, "value": "\x01" * 200}))))

    assert (task.failure.code, redis.exists("k")) == ("TOO_LARGE", 0)


def test_no_script_decodes_a_large_value_or_takes_one_for_each_stage(bench, redis):
    size = 100_000
    stages = [stage(f"s{at}", {**WRITE, "value": f"{{{{ '{at}' * {size} }}}}"}) for at in range(6)]
    call = {"type": "celery_task", "name": "shop.it", "args": [f"{{{{ 'x' * {size} }}}}"]}
    with redis.monitor() as monitor:
        plan_id = bench.ended(plan(*stages))
        # The value of an earlier stage makes the rollback go through the key's history.
        redis.set("k", "2" * size)
        assert (roll_back(bench, plan_id), redis.exists("k")) == ("ROLLED_BACK", 0)
        bench.ended(plan(stage("call", call)))
        redis.echo("end")
        commands = list(iter(lambda: monitor.next_command()["command"], "ECHO end"))

    scripts = [command for command in commands if command.startswith("EVAL")]
    assert max(map(len, scripts)) < 4 * size
    (sent,) = [script for script in scripts if script.startswith("EVALSHA") and len(script) > size]
    assert sent.index(' {"body":') < size


def test_a_schedules_plan_has_a_limit(client, monkeypatch):
    monkeypatch.setattr(limits, "SCHEDULED_PLAN_BYTES", 2 * limits.KIB)

    with pytest.raises(InvalidSchedule, match="plan: is larger than the limit"):
        client.schedules.add({"name": "it", "cron": "@daily", "plan": plan(tenants=1000)})
