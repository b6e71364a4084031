"""Replay, export, archives and subscriptions on the command line."""

import json
import re
import runpy
import tomllib
from pathlib import Path

import pytest
import yaml
from standardwebhooks import Webhook

from executor import BadInput
from executor.settings import Settings
from tests.support.bench import probed
from tests.support.cli import as_json, executor, reported, saved, typed
from tests.support.docs import blocks
from tests.support.fleet import CALLER, NEW
from tests.support.plans import plan, post, stage


def test_a_run_with_no_set_up_serves_its_queue_passes_its_trace_on_and_sends_its_webhooks(
    target, monkeypatch
):
    Path("executor.toml").write_text(f'[webhooks.ops]\nurl = "{target.url}/hook"\ntypes = ["Plan*"]\n')
    file = saved(plan(stage("call", post(target, "call")), queue="eu"))
    assert "EXECUTOR_WEBHOOKS__OPS__SECRET" in executor("run", file, code=2).stderr
    monkeypatch.setenv("EXECUTOR_WEBHOOKS__OPS__SECRET", NEW)
    monkeypatch.setenv("TRACEPARENT", CALLER)
    monkeypatch.setenv("TRACESTATE", "a=1")

    assert reported("run", file)["status"] == "COMPLETED"

    (call,) = target.requests("/call")
    assert (call.headers["traceparent"], call.headers["tracestate"]) == (CALLER, "a=1")
    types = [
        Webhook(NEW).verify(request.body, request.headers)["type"] for request in target.requests("/hook")
    ]
    assert (types[0], types[-1]) == ("PlanCreated", "PlanCompleted")


def test_replay_exits_1_on_a_difference_and_says_how_to_repair_it(bench, redis):
    plan_id = bench.ended(plan(name="p"))
    assert "The live state is the same" in typed("replay p")
    redis.hincrby(f"executor:plan:{plan_id}:counts", "COMPLETED:0", 1)

    shown = typed("replay p", code=1)

    assert re.search(r"\(plan\) +counter COMPLETED:0 +2 +1\n", shown)
    assert f"Next: executor replay {plan_id} --repair" in shown
    assert "Repaired 1 difference." in typed("replay p --repair")
    assert as_json("replay p --until 2999-01-01")["tasks"][0]["status"] == "COMPLETED"
    assert "ISO 8601" in typed("replay p --until noon", code=2)


def test_export_archive_and_restore(bench):
    bench.fail("a")
    plan_id = bench.ended(plan(*probed("a"), name="p", tenants=["ü <b>"]))
    events = [json.loads(line) for line in typed("events p --json").splitlines()]

    assert [json.loads(line) for line in typed("export p --format jsonl").splitlines()] == events
    files = as_json("export p --format neo4j --to graph --chunk-size 4")
    assert (len(files), files) == (-(-len(events) // 4), sorted(map(str, Path("graph").iterdir())))

    assert (
        as_json("export p --format neo4j --to graph") == files[:1] == list(map(str, Path("graph").iterdir()))
    )

    assert "give a unit" in typed("archive --older-than 7", code=2)
    shown = typed("archive --to 'old plans'")
    assert "took 1 dead letter with it" in shown
    assert as_json("plans") == []
    assert as_json(re.search("executor (restore .*)", shown)[1])["id"] == plan_id
    with pytest.raises(BadInput, match="cannot be read: No such file"):
        typed("restore nothing.gz")


def test_subscriptions_and_their_dead_letters(bench):
    events = bench.client.subscribe("billing", "PlanCreated", retry={"max_retries": 0}, timeout=0)
    bench.submit(plan())
    events.run(lambda _: 1 / 0)

    assert re.search(r"billing +0 +0 +0 +0 +1 +0 +PlanCreated", typed("subscription list"))
    assert "executor subscription dead billing" in typed("dlq list")
    assert "ZeroDivisionError" in typed("subscription dead billing")
    assert len(as_json("subscription redrive billing")) == 1
    events.run(lambda _: 1 / 0)
    assert len(as_json("subscription drop billing")) == 1
    typed("subscription delete billing")
    assert as_json("subscription list") == []


def test_the_examples_in_the_docs(bench):
    for page in ("docs/reference/settings.md#back-pressure", "docs/reference/events.md#webhooks"):
        (toml,) = blocks(page, "toml")
        assert Settings.load(**tomllib.loads(toml))
    (keys,) = blocks("docs/reference/plan-file.md#sharing-a-fleet", "yaml")
    (consumer,) = blocks("docs/reference/events.md#subscriptions", "python")
    tenants = [{"id": "acme", "db": "a", "region": "eu"}]
    bench.serve("eu")
    bench.client.subscribe("billing", ["TaskCompleted", "PlanFailed"])
    bench.ended(plan(tenants=tenants, **yaml.safe_load(keys)))

    class Handled(BaseException):
        pass

    def handle(event):
        raise Handled(event.tenant)

    Path("consumer.py").write_text(consumer)
    with pytest.raises(Handled, match="acme"):
        runpy.run_path("consumer.py", {"handle": handle})
