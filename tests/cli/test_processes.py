"""`up`, Flower, and the commands that docker-compose.yml runs."""

import re
import subprocess

import psutil
import pytest
import requests
import urllib3
import yaml
from celery.states import READY_STATES

from tests.support.cli import executor, own_processes, reported, saved
from tests.support.docs import ROOT
from tests.support.flower import flower_api, flower_tasks
from tests.support.plans import plan, post, stage
from tests.support.processes import both_pools, free_port
from tests.support.target import Reply
from tests.support.waiting import until


def service_links(*services):
    """The variables that Kubernetes gives every pod for these Services."""
    link, variables = "tcp://127.0.0.1:1", {}
    for name in services:
        about = {"SERVICE_HOST": "127.0.0.1", "SERVICE_PORT": "1", "SERVICE_PORT_HTTP": "1", "PORT": link}
        about |= {"PORT_1_TCP": link, "PORT_1_TCP_PROTO": "tcp", "PORT_1_TCP_PORT": "1"}
        about |= {"PORT_1_TCP_ADDR": "127.0.0.1"}
        variables |= {f"{name}_{key}": value for key, value in about.items()}
    return variables


LINKS = service_links(
    *("FLOWER", "FLOWER_AUTH", "CELERY", "CELERY_BROKER", "REDIS", "EXECUTOR"),
    *(f"EXECUTOR_{name}" for name in ("FLOWER", "REDIS", "WORKER", "SERVE", "SERVICE", "WEBHOOKS")),
)


def test_up_runs_a_worker_a_beat_a_dashboard_and_a_flower_that_shows_each_stages_true_outcome(
    background, target, tmp_path
):
    target.on("/call/bad", Reply(503, b""))
    port, own_port = free_port(), free_port()
    up = background("executor", "up", f"--flower-port={port}", f"--port={own_port}", env=LINKS)
    until(lambda: up.status == "exited" or flower_tasks(up, port) is not None)
    assert up.status == "running"
    assert "did you mean" not in up.logs()
    spec = plan(
        stage("bake", {"type": "wait", "duration": 0.1}, when="{{ tenant.id == 'good' }}"),
        stage("call", post(target, "call")),
        name="routing",
        tenants=["good", "bad"],
        retry={"max_retries": 1, "delay": 0.1},
    )

    # Flower misses the events from before it began to listen.
    def heard():
        executor("submit", saved(plan(stage("probe"))), "--wait")
        return flower_tasks(up, port)

    until(heard)
    executor("submit", saved(spec), "--wait", code=3)

    good, bad = "tenant good, plan routing", "tenant bad, plan routing"
    error = f"StageFailed('HTTP_503: POST {target.url}/call/bad answered 503')"
    truth = {
        ("bake", good, "SUCCESS", "'waiting: a wait'"),
        ("bake", good, "SUCCESS", "'completed'"),
        ("call", good, "SUCCESS", "'completed'"),
        ("bake", bad, "SUCCESS", "'skipped'"),
        ("call", bad, "RETRY", error),
        ("call", bad, "FAILURE", error),
    }
    until(lambda: {task for task in flower_tasks(up, port) if task[0] != "probe"} == truth)
    skipped = next(id for id, row in flower_api(up, port, "tasks").items() if row["result"] == "'skipped'")
    assert flower_api(up, port, f"task/abort/{skipped}", "POST") is None
    until(lambda: "A stage cannot be aborted" in up.logs())
    assert flower_api(up, port, f"task/result/{skipped}") == {
        "task-id": skipped,
        "state": "SUCCESS",
        "result": "skipped",
    }
    assert urllib3.request("GET", f"http://127.0.0.1:{port}/tasks").status == 401
    listening = [
        connection for process in own_processes(tmp_path) for connection in process.net_connections("inet")
    ]
    assert {
        tuple(connection.laddr) for connection in listening if connection.status == psutil.CONN_LISTEN
    } == {
        ("127.0.0.1", port),
        ("127.0.0.1", own_port),
    }
    page = requests.get(re.search(r"Dashboard: (\S+)", up.logs())[1], timeout=60).text
    assert "routing" in page
    assert f"http://127.0.0.1:{port}/tasks" in page
    assert {finding["check"]: finding["status"] for finding in reported("doctor")}["beat"] == "ok"
    up.kill("SIGINT")
    assert up.process.wait(60) == 0


@both_pools
def test_flowers_revoke_and_terminate_cancel_a_task_and_its_id_retries_it(
    background, start_worker, client, target
):
    port = free_port()
    flower = background("executor", "flower", f"--port={port}", env=LINKS)
    start_worker(concurrency=1)
    # Flower misses the events from before it began to listen.
    until(lambda: client.wait(client.submit(plan()).id, 60) and flower_tasks(flower, port))
    target.hold("/call/running", times=1)
    spec = plan(stage("call", post(target, "call")), name="p", tenants=["running", "queued", "spared"])
    plan_id = client.submit(spec).id
    until(target.requests)

    def id_of(tenant):
        rows = flower_api(flower, port, "tasks").items()
        return next((id for id, row in rows if row["args"] == f"tenant {tenant}, plan p"), None)

    running, queued = until(lambda: id_of("running")), until(lambda: id_of("queued"))
    flower_api(flower, port, f"task/revoke/{queued}", "POST")
    until(lambda: client.tasks(queued)[0].status == "CANCELLED")
    flower_api(flower, port, f"task/revoke/{running}?terminate=true", "POST")

    assert client.wait(plan_id, 20).counts == {"COMPLETED": 1, "CANCELLED": 2}
    assert target.paths() == ["/call/running", "/call/spared"]
    assert client.tasks(running)[0].reason == f"{running} was terminated"
    until(lambda: states_of(flower, port, running) == ("REVOKED", "REVOKED"))
    assert reported("retry", running, "--wait")["chosen"] == {"COMPLETED": 1}


def test_flower_shows_a_terminated_stage_as_revoked_and_a_failed_submission_as_a_failure(
    background, start_worker, client, target
):
    port = free_port()
    flower = background("executor", "flower", f"--port={port}")
    start_worker()
    until(lambda: client.wait(client.submit(plan()).id, 60) and flower_tasks(flower, port))
    target.hold("/call/t0")
    target.on("/tenants", Reply(404, b""))
    plan_id = client.submit(plan(stage("call", post(target, "call")), name="p")).id
    until(target.requests)
    unreadable = plan(tenants={"url": f"{target.url}/tenants"})
    schedule = client.schedules.add({"name": "nightly", "cron": "0 3 1 1 *", "plan": unreadable})

    client.cancel(plan_id, terminate=True)
    client.schedules.trigger(schedule.id)

    def ended(args):
        rows = flower_api(flower, port, "tasks").values()
        return next((row for row in rows if row["args"] == args and row["state"] in READY_STATES), None)

    stopped, failed = until(lambda: ended("tenant t0, plan p")), until(lambda: ended("schedule nightly"))
    assert (stopped["state"], failed["state"]) == ("REVOKED", "FAILURE")
    assert "404" in failed["exception"]
    until(lambda: states_of(flower, port, stopped["uuid"]) == ("REVOKED", "REVOKED"))
    assert client.wait(plan_id, 20).status == "CANCELLED"


def states_of(flower, port, celery_id):
    """Returns the state in Flower's list, and the one that Celery has stored."""
    return tuple(flower_api(flower, port, f"task/{part}/{celery_id}")["state"] for part in ("info", "result"))


def test_flower_still_takes_a_number_in_flower_port(background, redis_server):
    port = free_port()

    flower = background("executor", "flower", env={"FLOWER_PORT": str(port)})

    until(lambda: flower_tasks(flower, port) is not None)
    assert f"Flower: http://127.0.0.1:{port} " in flower.logs()


@pytest.mark.parametrize("name", ["redis", "flower", "serve"])
def test_compose_publishes_ports_only_on_loopback(name):
    (port,) = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"][name]["ports"]

    assert port.startswith("127.0.0.1:")


def test_the_commands_and_health_checks_in_the_compose_file(background, monkeypatch):
    redis_port, flower_port = str(free_port()), str(free_port())
    text = (ROOT / "docker-compose.yml").read_text()
    here = {
        "6379": redis_port,
        "5555": flower_port,
        "8000": str(free_port()),
        "0.0.0.0": "127.0.0.1",
        "//redis:": "//127.0.0.1:",
        "$$": "$",
    }
    services = yaml.safe_load(re.sub("|".join(map(re.escape, here)), lambda found: here[found[0]], text))[
        "services"
    ]
    services["redis"]["command"] += ["--bind", "127.0.0.1", "--port", redis_port]
    services["redis"]["healthcheck"]["test"][2:2] = ["-p", redis_port]
    monkeypatch.setenv("EXECUTOR_REDIS_URL", services["worker"]["environment"]["EXECUTOR_REDIS_URL"])

    for service in services.values():
        kind, *check = service["healthcheck"]["test"]

        def healthy(check=check, shell=kind == "CMD-SHELL"):
            return subprocess.run(check, shell=shell, capture_output=True).returncode == 0

        assert not healthy()
        background(*service["command"])
        until(healthy)

    executor("submit", saved(plan(tenants=5)), "--wait", "--timeout=60")
    findings = {finding["check"]: finding["status"] for finding in reported("doctor")}
    assert (set(findings.values()), findings["beat"]) == ({"ok"}, "ok")
