"""A `retry` runs steps again, perhaps on other outputs. What the earlier runs did still counts."""

import json
from pathlib import Path

import pytest

from executor import Step, Wait, step
from tests.support.bench import probe
from tests.support.plans import plan, stage
from tests.support.target import Reply


@step("rerun_flag")
class SetFlag(Step):
    file: Path

    def run(self, context):
        context.state.setdefault("before", self.file.read_text())
        context.save()
        self.file.write_text("on")

    def undo(self, context):
        if not context.state.get("waited"):
            context.state["waited"] = True
            return Wait(1)
        self.file.write_text(context.run_state["before"])
        return None


def retry(bench, plan_id):
    bench.client.retry(plan_id, tenants=["t0"])
    bench.drain()


def undo(bench, plan_id):
    bench.client.rollback(plan_id, tenants=["t0"])
    while bench.drain():
        bench.wake()
    return bench.task(plan_id)


def run_on_each(bench, units, *steps):
    """The stage fails at its end each time. Its steps can read `steps.unit`."""
    left = iter(units)
    bench.probes["pick"] = lambda _: next(left)
    bench.fail("check")
    plan_id = bench.ended(
        plan(stage("a", probe("pick", id="unit", reads=True), *steps, probe("check", reads=True)))
    )
    for _ in units[1:]:
        retry(bench, plan_id)
    return plan_id


def test_the_first_run_is_undone_last_even_if_a_later_one_is_like_it(bench):
    Path("flag").write_text("off")
    plan_id = run_on_each(bench, ["any"], {"type": "rerun_flag", "file": "flag"})
    bench.probes["pick"] = lambda _: "any"
    retry(bench, plan_id)
    Path("flag").write_text("off")
    retry(bench, plan_id)

    assert (undo(bench, plan_id).status, Path("flag").read_text()) == ("ROLLED_BACK", "off")


def test_each_run_is_undone_with_the_fields_that_it_had(bench):
    for unit in ("blue", "green"):
        Path(unit).write_text(f"{unit}'s")
    plan_id = run_on_each(
        bench, ["blue", "green", "blue"], {"type": "rerun_flag", "file": "{{ steps.unit }}"}
    )

    assert undo(bench, plan_id).status == "ROLLED_BACK"
    assert (Path("blue").read_text(), Path("green").read_text()) == ("blue's", "green's")


def test_each_channel_that_was_told_of_the_change_is_told_of_the_undo(bench):
    publish = {"type": "publish", "channel": "{{ steps.unit }}", "message": "on", "undo_message": "off"}
    plan_id = run_on_each(bench, ["blue", "blue", "green"], publish)
    with bench.redis.pubsub(ignore_subscribe_messages=True) as listener:
        listener.subscribe("blue", "green")
        listener.get_message(timeout=10), listener.get_message(timeout=10)

        undo(bench, plan_id)
        bench.redis.publish("blue", "end")

        heard = [listener.get_message(timeout=10) for _ in range(3)]
    assert [(message["channel"], message["data"]) for message in heard] == [
        ("green", "off"),
        ("blue", "off"),
        ("blue", "end"),
    ]


def test_an_ack_that_is_run_again_must_differ_in_footprint_from_what_its_first_run_wrote(bench, target):
    target.on("/", Reply(200, {"version": 2}))
    ack = {
        "type": "ack",
        "write": {"key": "cfg", "value": {"version": 2, "unit": "{{ steps.unit }}"}},
        "publish": {"channel": "cfg", "message": "changed"},
        "verify": {"url": target.url, "attempts": 1},
    }

    plan_id = run_on_each(bench, ["blue", "blue", "green"], ack)

    assert (bench.task(plan_id).failure.code, len(target.seen)) == ("SAME_FOOTPRINT", 2)
    assert json.loads(bench.redis.get("cfg"))["unit"] == "blue"


def test_an_acks_undo_is_verified_for_each_key_that_it_wrote(bench, target):
    target.on("/", Reply(200, {"version": 2}))
    ack = {
        "type": "ack",
        "write": {"key": "cfg:{{ steps.unit }}", "value": {"version": 2}},
        "publish": {"channel": "cfg", "message": "changed"},
        "verify": {"url": target.url + "/{{ steps.unit }}", "attempts": 1},
    }
    plan_id = run_on_each(bench, ["blue", "green"], ack)
    target.forget()
    target.on("/green", Reply(404))
    target.on("/blue", Reply(200, {"version": 2}))

    assert (undo(bench, plan_id).status, target.paths()) == ("ROLLBACK_FAILED", ["/green", "/blue"])


@pytest.mark.parametrize("undone", [False, True])
def test_the_credential_of_an_earlier_run_stays_hidden(bench, target, undone):
    target.on("/mint", Reply(200, {"token": "first-credential"}), Reply(200, {"token": "second-credential"}))
    target.on("/use", Reply(400), Reply(409, {"error": "already has first-credential"}))
    mint = {"type": "http", "method": "POST", "url": target.url + "/mint", "id": "m", "sensitive": True}
    use = {"type": "http", "url": target.url + "/use", "json": "{{ steps.m.body }}"}
    plan_id = bench.ended(plan(stage("a", mint, use), tenants=2, max_concurrency=1, max_failures=0))
    if undone:
        undo(bench, plan_id)

    retry(bench, plan_id)

    assert "already has [secret]" in bench.task(plan_id).failure.message


def test_a_task_that_starts_over_has_no_outputs(bench):
    bench.probes["b"] = lambda _: "stale"
    bench.fail("c")
    plan_id = bench.ended(plan(stage("a", probe("a")), stage("b", probe("b", id="b"), probe("c")), tenants=2))
    undo(bench, plan_id)
    bench.fail("a")

    retry(bench, plan_id)

    assert "stale" not in bench.redis.hget(f"executor:task:{plan_id}-0", "outputs")


def test_a_celery_task_has_a_new_id_after_a_retry_unless_the_old_one_has_succeeded(bench):
    plan_id = bench.ended(plan(stage("a", {"type": "celery_task", "name": "shop.reindex", "queue": "shop"})))
    ids = []
    for _ in range(2):
        ids.append(json.loads(bench.redis.rpop("shop"))["headers"]["id"])
        bench.client.cancel(plan_id, force=True)
        bench.drain()
        if len(ids) == 2:
            bench.redis.set(f"celery-task-meta-{ids[0]}", json.dumps({"status": "SUCCESS", "result": 1}))
        retry(bench, plan_id)

    assert (len(set(ids)), bench.task(plan_id).status, bench.redis.llen("shop")) == (2, "COMPLETED", 0)
