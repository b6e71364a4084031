"""Each dependency does its job, at the version that was installed."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import requests
from standardwebhooks import Webhook

from tests.support.cli import installed, saved
from tests.support.collector import grpc_collector, spans_posted_to
from tests.support.fleet import NEW
from tests.support.flower import flower_tasks
from tests.support.metrics import having, samples
from tests.support.plans import plan, post, stage
from tests.support.processes import free_port
from tests.support.target import Reply
from tests.support.waiting import until
from tests.support.web import Api, Visitor

alone = pytest.mark.parametrize("install", ["alone"])
WRITE = {"type": "redis_write", "key": "cfg:{{ tenant.id }}", "value": "{{ plan.version }}"}
OWN_STEP = """
from executor import Step, step

@step("greet")
class Greet(Step):
    greeting: str

    def run(self, context):
        return {"said": f"{self.greeting} {context.tenant.id}"}
"""


def reported(*arguments, code=0):
    return json.loads(installed(*arguments, "--json", code=code).stdout)


@alone
def test_a_prefork_worker_runs_a_plan_undoes_it_and_sends_webhooks(background, redis, target):
    Path("own.py").write_text(OWN_STEP)
    hooks = {"ops": {"url": f"{target.url}/hook", "secret": NEW, "types": "PlanRolledBack"}}
    own = {"EXECUTOR_INCLUDE": "own", "PYTHONPATH": ".", "EXECUTOR_WEBHOOKS": json.dumps(hooks)}
    background("executor", "worker", "--concurrency=2", env={**own, "EXECUTOR_SECRET_KEY": "hunter2hunter2"})
    target.on("/call", Reply(body={"state": {"ok": True}}))
    redis.set("cfg:t0", "1")
    call = post(target, "call", headers={"Key": "{{ secret('KEY') }}"}, expect={"state.ok": True})
    greet = {"type": "greet", "greeting": "hello"}
    file = saved(plan(stage("switch", WRITE, call, greet, rollback=[post(target, "undo")]), tenants=2))
    until(lambda: subprocess.run(["executor", "validate", file]).returncode == 0, what="the worker's step")

    done = reported("submit", file, "--wait")
    assert (done["status"], redis.mget("cfg:t0", "cfg:t1")) == ("COMPLETED", ["2", "2"])
    assert [request.headers["key"] for request in target.requests("/call")] == ["hunter2hunter2"] * 2

    installed("rollback", done["id"], "--wait")
    assert (redis.mget("cfg:t0", "cfg:t1"), len(target.paths("/undo"))) == (["1", None], 2)
    assert reported("replay", done["id"])["consistent"]
    hook, *_ = until(lambda: target.requests("/hook"))
    assert Webhook(NEW).verify(hook.body, hook.headers)["plan_id"] == done["id"]


@alone
def test_a_plan_in_yaml_runs_with_no_set_up():
    Path("plan.yaml").write_text(
        "name: a\nversion: 1\ntenants: [a]\nstages:\n- {name: s, steps: [{type: wait, duration: 0}]}\n"
    )

    assert "COMPLETED" in installed("run", "plan.yaml").stdout


@alone
def test_a_host_may_have_an_international_name(redis_server):
    file = saved(plan(stage("call", {"type": "http", "url": "http://bücher.example/"})))

    assert "is valid" in installed("validate", file).stdout


@alone
def test_the_command_line_explains_itself():
    assert "<bool>" not in installed("cancel", "--help").stdout
    assert reported("cancel", code=2)["error"]["code"] == "USAGE"
    assert "stages" in reported("schema")["properties"]
    assert "At 02:00" in installed("schedule", "next", "0 2 * * *", "--timezone=Europe/Berlin").stdout


def test_every_module_imports_and_every_methods_annotations_can_be_read():
    """Since Python 3.14 they are evaluated late, when a method named `list` hides the built-in."""
    script = """
import importlib, inspect, pkgutil, executor
for module in pkgutil.walk_packages(executor.__path__, "executor."):
    # These need pytest and the `memory` extra.
    if module.name not in ("executor.testing", "executor.local.memory"):
        for _, cls in inspect.getmembers(importlib.import_module(module.name), inspect.isclass):
            if cls.__module__ == module.name:
                for method in filter(inspect.isfunction, vars(cls).values()):
                    inspect.signature(method)
"""
    subprocess.run(["python", "-c", script], check=True)


def test_up_fires_a_schedule_and_shows_it_everywhere(background, redis, target):
    port, flower_port = free_port(), free_port()
    target.on("/v1/traces", Reply(body=b""))
    tracing = {"OTEL_EXPORTER_OTLP_ENDPOINT": target.url, "OTEL_BSP_SCHEDULE_DELAY": "100"}
    up = background("executor", "up", f"--port={port}", f"--flower-port={flower_port}", env=tracing)
    until(lambda: flower_tasks(up, flower_port) is not None)
    url, token = f"http://127.0.0.1:{port}", reported("token", "create", "me", "--role=admin")["token"]
    api, spec = Api(url, token), plan(stage("switch", WRITE, post(target, "call")), name="routing")

    installed("schedule", "add", saved({"name": "often", "cron": "* * * * * *", "plan": spec}))

    done, *_ = until(lambda: [listed for listed in api.all("/plans") if listed["status"] == "COMPLETED"])
    until(lambda: flower_tasks(up, flower_port))
    installed("schedule", "pause", "often")
    assert redis.get("cfg:t0") == "2"
    assert "routing" in Visitor(url, token).text(f"/plans/{done['id']}")
    assert "Every second" in Visitor(url, token).text("/schedules")
    assert "routing" in requests.get(re.search(r"Dashboard: (\S+)", up.logs())[1], timeout=60).text
    assert having(samples(requests.get(f"{url}/metrics", timeout=60).text), "tasks")["COMPLETED"]
    assert requests.get(f"{url}/openapi.json", timeout=60).json()["paths"]
    until(lambda: {span.name for span in spans_posted_to(target)} == {"submit routing", "switch"})
    up.kill("SIGINT")
    assert up.process.wait(60) == 0


def test_serve_takes_a_plan_and_a_prefork_worker_traces_it_over_grpc(background, redis_server):
    port = free_port()
    api = Api(f"http://127.0.0.1:{port}", reported("token", "create", "me", "--role=admin")["token"])
    with grpc_collector() as (variables, spans):
        server = background("executor", "serve", f"--port={port}", env=variables)
        background("executor", "worker", "--concurrency=2", env=variables)
        until(lambda: "Serving" in server.logs())

        api.post("/plans", plan(name="routing"))

        until(lambda: {span.name for span in spans} == {"submit routing", "only"})


def test_a_plan_runs_in_memory(monkeypatch):
    monkeypatch.setenv("EXECUTOR_REDIS_URL", "memory://")

    assert reported("run", saved(plan(stage("switch", WRITE))))["status"] == "COMPLETED"
