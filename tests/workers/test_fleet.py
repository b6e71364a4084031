"""A shared fleet of real workers, as targets, receivers and collectors see it."""

import base64
import json
import subprocess
import sys
from collections import defaultdict
from functools import partial

import pytest
import urllib3
from standardwebhooks import Webhook

from tests.support.collector import spans_posted_to
from tests.support.fleet import CALLER, NEW
from tests.support.metrics import having, samples
from tests.support.plans import QUICK_RETRY, plan, post, stage
from tests.support.processes import Server, free_port
from tests.support.target import Reply
from tests.support.waiting import until

OLD = f"whsec_{base64.b64encode(b'o' * 32).decode()}"
OWN_STEP = """
from executor import Step, step

@step("trace")
class Trace(Step):
    def run(self, context):
        return {"traceparent": context.traceparent, "tracestate": context.tracestate}
"""


def test_a_small_plan_ends_beside_a_huge_one_at_its_rate_and_a_queue_waits_for_its_own_worker(
    start_worker, client, target
):
    start_worker(pool="threads")
    work = [stage(name, post(target, name)) for name in ("a", "b")]
    huge = client.submit(plan(*work, tenants=10_000, max_concurrency=1_000_000))
    tenants = [{"id": f"s{n}", "zone": "eu" if n == 0 else ""} for n in range(10)]
    small = client.submit(plan(*work, tenants=tenants, rate="10/s", queue="{{ tenant.zone }}"))

    until(lambda: client.status(small.id).counts.get("COMPLETED") == 9)
    assert client.pause(huge.id).counts["COMPLETED"] < 2000
    starts = [
        event.occurred_at.timestamp() for event in client.events(small.id) if event.type == "TaskStarted"
    ]
    assert max(starts) - min(starts) >= 0.5
    assert client.status(small.id).unserved == ["executor.stages.eu"]

    regional = start_worker("--queues=executor.stages.eu", pool="threads")
    assert client.wait(small.id, 60).status == "COMPLETED"
    assert client.rollback(small.id, tenants="s0", wait=True, timeout=60).chosen == {"ROLLED_BACK": 1}
    until(lambda: regional.logs().count("Stage completed") == 3)


def test_webhooks_are_signed_ordered_retried_and_dead_lettered_and_delay_no_rollout(
    start_worker, client, target
):
    quick = {"max_retries": 2, "delay": "20ms"}
    hooks = {
        "flaky": {"url": f"{target.url}/flaky", "secret": [OLD, NEW], "retry": quick},
        "moved": {
            "url": f"{target.url}/moved?token=t0ps3cret",
            "secret": NEW,
            "retry": quick,
            "types": "PlanCompleted",
        },
        "hangs": {"url": f"{target.url}/hangs", "secret": NEW, "timeout": 300},
        "gone": {"url": f"{target.url}/gone", "secret": NEW, "types": "PlanCompleted"},
    }
    target.on("/flaky", Reply(503), Reply())
    target.on("/moved", Reply(307, "/moved?token=t0ps3cret has moved", headers={"Location": "/elsewhere"}))
    target.hold("/hangs")
    target.on("/gone", Reply(410), Reply())
    start_worker(concurrency=1, env={"EXECUTOR_WEBHOOKS": json.dumps(hooks)})
    until(lambda: len(client.subscriptions.list()) == 4)

    plan_id = client.submit(plan(stage("a"), stage("b"), tenants=5)).id
    assert client.wait(plan_id, 60).status == "COMPLETED"

    history = [event.model_dump(mode="json") for event in client.events(plan_id)]
    until(lambda: client.subscriptions.get("webhook.flaky").delivered >= len(history))
    refused, *taken = target.requests("/flaky")
    sequences = defaultdict(list)
    for seen in taken:
        body = Webhook(OLD).verify(seen.body, seen.headers)
        assert Webhook(NEW).verify(seen.body, seen.headers)["id"] == seen.headers["webhook-id"]
        assert body.pop("timestamp") == body["occurred_at"]
        if body["type"] != "TaskProgress":
            assert body in history
            sequences[body["task_id"]].append(body["sequence"])
    assert all(numbers == list(range(1, len(numbers) + 1)) for numbers in sequences.values())
    assert refused.headers["webhook-id"] in [request.headers["webhook-id"] for request in taken]

    (letter,) = until(lambda: client.subscriptions.dead_letters("webhook.moved"))
    assert (letter.code, letter.attempts, target.paths("/elsewhere")) == ("HTTP_307", 3, [])
    assert "t0ps3cret" not in letter.model_dump_json()
    target.on("/moved", Reply())
    client.subscriptions.redrive("webhook.moved")
    until(lambda: client.subscriptions.get("webhook.moved").delivered)
    assert {request.headers["webhook-id"] for request in target.requests("/moved")} == {letter.id}

    until(lambda: client.subscriptions.get("webhook.gone").disabled)
    assert len(target.requests("/gone")) == 1
    client.subscriptions.enable("webhook.gone")
    until(lambda: client.subscriptions.get("webhook.gone").delivered)
    assert [request.headers["webhook-id"] for request in target.requests("/gone")] == [letter.id] * 2


@pytest.fixture
def served(redis_server, tmp_path):
    port = free_port()
    server = Server(tmp_path, port)
    yield (
        lambda path: (
            server.ready() and urllib3.request("GET", f"http://127.0.0.1:{port}{path}", retries=False)
        )
    )
    server.teardown()


def test_an_autoscaled_prefork_worker_gives_one_trace_json_logs_and_the_fleets_metrics(
    served, start_worker, client, target, redis_server
):
    tracing = {"OTEL_EXPORTER_OTLP_ENDPOINT": target.url, "OTEL_BSP_SCHEDULE_DELAY": "100"}
    env = {**tracing, "EXECUTOR_LOG_FORMAT": "json", "EXECUTOR_SECRET_KEY": "hunter2hunter2"}
    worker = start_worker("--autoscale=6,1", concurrency=1, env=env)
    target.on("/v1/traces", Reply(body=b""))
    target.on("/check/t5", Reply(400, "bad key hunter2hunter2"))
    target.on("/check/t4", Reply(503), Reply())
    gate = target.hold("/call")
    stages = [stage(name, post(target, name)) for name in ("call", "check")]
    spec = plan(*stages, name="routing", tenants=6, retry=QUICK_RETRY)
    sent = client._system.get().celery.send_task(
        "executor.submit_plan",
        [spec],
        queue="executor.control",
        headers={"traceparent": CALLER, "tracestate": "a=1"},
    )

    until(lambda: len(target.requests("/call")) == 6)
    busy = samples(served("/metrics").data.decode())
    assert busy["slots_busy executor.stages"] == busy["worker_capacity executor.stages"] == 6
    gate.set()
    plan_id = sent.get(60)
    assert client.wait(plan_id, 60).status == "PARTIAL_FAILED"

    spans = partial(spans_posted_to, target)
    until(lambda: len(spans()) == 1 + 13)
    (root,), trace_id = (
        [finished for finished in spans() if finished.name == "submit routing"],
        CALLER.split("-")[1],
    )
    stage_spans = {
        f"00-{span.trace_id.hex()}-{span.span_id.hex()}": span
        for span in spans()
        if span.parent_span_id == root.span_id
    }
    assert (root.trace_id.hex(), root.parent_span_id.hex(), len(stage_spans)) == (
        trace_id,
        CALLER.split("-")[2],
        13,
    )
    for seen in target.requests("/c"):
        span = stage_spans.pop(seen.headers["traceparent"].rpartition("-")[0])
        about = {attribute.key: attribute.value.string_value for attribute in span.attributes}
        assert seen.headers["tracestate"] == span.trace_state == "a=1"
        assert seen.path == f"/{span.name}/{about['executor.tenant']}"
    assert {event.trace_id for event in client.events(plan_id)} == {trace_id}

    lines = [json.loads(line) for line in worker.logs().splitlines() if line.startswith("{")]
    (failed,) = [line for line in lines if line["message"].startswith("Stage failed")]
    assert [failed[field] for field in ("plan", "tenant", "stage", "trace_id")] == [
        "routing",
        "t5",
        "check",
        trace_id,
    ]
    assert "[secret]" in failed["message"]
    assert "hunter2" not in worker.logs() + str(spans())

    text = served("/metrics").data.decode()
    found = samples(text)
    assert having(found, "tasks") == {"COMPLETED": 5, "FAILED": 1}
    assert having(found, "stage_seconds_count") == {"completed": 11, "failed": 1}
    assert (found["queue_wait_seconds_count"], found["retries_total step"]) == (13, 1)
    assert 18 <= found["commit_seconds_count"] < 25
    assert not any(word in text for word in (plan_id, "routing", "t5"))
    assert served("/healthz").json() == {"status": "ok"}
    redis_server.kill()
    assert (served("/healthz").status, served("/metrics").status) == (503, 503)


def test_the_trace_of_an_http_caller_reaches_every_kind_of_step(
    redis_server, start_worker, client, target, redis, tmp_path, monkeypatch
):
    (tmp_path / "own.py").write_text(OWN_STEP)
    monkeypatch.setenv("EXECUTOR_INCLUDE", "own")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    server = Server(tmp_path, port := free_port())
    start_worker(pool="threads")
    other = f"00-{'1' * 32}-{'2' * 16}-01"
    steps = [
        {"type": "trace", "id": "seen"},
        post(target, "call", json="{{ steps.seen }}"),
        post(target, "own", headers={"Traceparent": other}),
        {"type": "celery_task", "name": "shop.report", "queue": "shop"},
    ]
    headers = urllib3.HTTPHeaderDict(
        [("traceparent", CALLER), ("tracestate", "a=1"), ("tracestate", "b=2")],
        Authorization=f"Bearer {client.tokens.create('me', 'admin').token}",
    )
    try:
        server.ready()
        url = f"http://127.0.0.1:{port}/api/v1/plans"
        plan_id = urllib3.request("POST", url, json=plan(stage("a", *steps)), headers=headers).json()["id"]
    finally:
        server.teardown()

    task = json.loads(until(lambda: redis.lindex("shop", 0)))
    call, own = target.requests()
    for sent in (call.headers, json.loads(call.body), task["headers"]):
        assert (sent["traceparent"], sent["tracestate"]) == (CALLER, "a=1,b=2")
    assert (own.headers["traceparent"], own.headers.get("tracestate")) == (other, None)
    assert client.replay(plan_id).consistent


def test_a_hosts_own_span_is_the_parent_and_with_tracing_off_no_tracer_is_loaded(client):
    script = """
import json, sys
from executor import Client
spec = json.loads(sys.argv[1])
Client().submit(spec)
assert "opentelemetry.sdk.trace" not in sys.modules

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
trace.set_tracer_provider(TracerProvider())
with trace.get_tracer("host").start_as_current_span("deploy") as span:
    Client().submit(spec)
print(f"{span.get_span_context().trace_id:032x}")
"""
    done = subprocess.run([sys.executable, "-c", script, json.dumps(plan())], capture_output=True, text=True)

    assert done.stderr == ""
    traced, untraced = (client._engine.plans.get(listed.id).plan for listed in client.plans())
    assert (traced.trace_id, untraced.traceparent) == (done.stdout.strip(), None)
