"""Nacos, TLS, `allowed_hosts`, `allowed_tasks` and `include`, on workers that are started with them."""

import json
import ssl
from pathlib import Path

import pytest

from executor import BadInput, Client, InvalidPlan
from tests.support.nacos import PASSWORD, Nacos
from tests.support.plans import plan, stage
from tests.support.processes import WITH_OWN_CODE, RedisServer, free_port, unused_port
from tests.support.target import Reply, Target
from tests.support.waiting import until

CHECK = {"type": "health_check", "service": "gateway", "expect": {}, "attempts": 1}


@pytest.fixture
def pool():
    return "threads"


@pytest.fixture
def run(client):
    def run(*steps):
        spec = plan(stage("a", *steps), retry={"max_retries": 0})
        return client.tasks(client.wait(client.submit(spec).id, 60).id)[0]

    return run


def nacos_settings(nacos, **keys):
    return {"url": nacos.url, "username": "ops", "password": PASSWORD, **keys}


@pytest.mark.parametrize("api", ["v1", "v3"])
def test_nacos_gives_the_healthy_enabled_instances_of_a_namespace_and_group(start_worker, run, target, api):
    where = {"namespace": "prod", "group": "EDGE"}
    with Nacos(api) as nacos:
        nacos.register(target.server_port, "gw", **where)
        for others in (
            {**where, "healthy": False},
            {**where, "enabled": False},
            {"group": "EDGE"},
            {"namespace": "prod"},
        ):
            nacos.register(unused_port(), "gw", **others)
        gateway = {"nacos": nacos_settings(nacos, service="gw", api=api, cache="1h", **where)}
        start_worker(env={"EXECUTOR_SERVICES": json.dumps({"gateway": gateway})})

        assert run(CHECK, CHECK).status == "COMPLETED"

        assert (target.paths(), len(nacos.paths("/nacos/v3/client") + nacos.paths("/nacos/v1/ns"))) == (
            ["/health"] * 2,
            1,
        )


def test_nacos_is_followed_and_the_fixed_addresses_stand_in_for_it(start_worker, run, target):
    with Nacos() as nacos, Target() as fixed:
        services = {
            "gateway": {"addresses": [fixed.url], "nacos": nacos_settings(nacos, cache=0)},
            "bare": {"nacos": nacos_settings(nacos)},
            "locked": {"nacos": nacos_settings(nacos, password="wrong-password")},
        }
        worker = start_worker(env={"EXECUTOR_SERVICES": json.dumps(services)})

        def asked():
            assert run({"type": "http", "service": "gateway"}).status == "COMPLETED"
            return len(fixed.seen), len(target.seen)

        assert asked() == (1, 0)
        nacos.register(target.server_port)
        nacos.tokens.clear()
        assert asked() == (1, 1)
        empty, locked = (run({**CHECK, "service": service}).failure for service in ("bare", "locked"))
        nacos.on("/nacos/v1/ns/instance/list", Reply(200, b"<html>"))
        assert asked() == (2, 1)

    assert (empty.code, "Nacos lists no instance that is healthy" in empty.message) == (
        "NO_INSTANCES",
        True,
    )
    assert locked.message.endswith("it answered the login with 403")
    assert "Service gateway: Nacos cannot be asked" in worker.logs()
    assert not any(secret in worker.logs() for secret in (PASSWORD, *nacos.tokens))


def test_a_private_ca_for_http_and_for_a_named_connection(start_worker, run, client, certificate, tmp_path):
    port, (cert, key) = free_port(), certificate
    (tmp_path / "other").mkdir()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert, key)
    options = f"--tls-port {port} --tls-cert-file {cert} --tls-key-file {key} --tls-auth-clients no"
    other, url = RedisServer(tmp_path / "other", *options.split()), f"rediss://127.0.0.1:{port}"
    connections = {"trusted": f"{url}?ssl_ca_certs={cert}", "untrusted": url}
    write = {"type": "redis_write", "key": "cfg", "value": "new"}
    try:
        with Target() as target:
            target.socket = tls.wrap_socket(target.socket, server_side=True)
            start_worker(env={"EXECUTOR_CA_FILE": str(cert), "EXECUTOR_CONNECTIONS": json.dumps(connections)})
            until(lambda: client._system.capabilities())

            task = run(
                {"type": "http", "url": target.url.replace("http", "https")},
                {**write, "connection": "trusted"},
            )

        assert (task.status, other.client.get("cfg")) == ("COMPLETED", "new")
        assert "certificate verify failed" in run({**write, "connection": "untrusted"}).failure.message
    finally:
        other.teardown()


def test_a_worker_limits_requests_redirects_and_tasks_to_what_is_allowed(start_worker, run, target, redis):
    with Target() as outside:
        target.on("/away", Reply(307, headers={"Location": outside.url}))
        allowed = {
            "EXECUTOR_ALLOWED_HOSTS": f"*.internal, 127.0.0.1:{target.server_port}",
            "EXECUTOR_ALLOWED_TASKS": "shop.*",
        }
        start_worker(env={**allowed, "EXECUTOR_SERVICES__GATEWAY": outside.url})
        until(lambda: redis.exists("executor:catalog"))

        assert run({"type": "http", "url": target.url}).status == "COMPLETED"
        assert (
            run({"type": "http", "method": "POST", "url": f"{target.url}/away"}).failure.code
            == "HOST_NOT_ALLOWED"
        )
        assert run(CHECK).failure.code == "HOST_NOT_ALLOWED"
        assert "not among allowed_hosts" in run({"type": "http", "url": outside.url}).failure.message
        assert (
            "not among allowed_tasks"
            in run({"type": "celery_task", "name": "billing.charge"}).failure.message
        )

        assert (outside.seen, redis.exists("celery")) == ([], 0)


def test_a_plan_is_checked_while_the_workers_are_down_and_waits_for_one_with_its_step(
    start_worker, client, redis
):
    spec = plan(stage("a", {"type": "migrate", "database": "db"}))
    with pytest.raises(InvalidPlan, match="unknown step type 'migrate'"):
        client.submit(spec)
    first = start_worker(env=WITH_OWN_CODE)
    until(lambda: redis.exists("executor:catalog"))
    first.kill("SIGTERM")
    first.process.wait()

    plan_id = client.submit(spec).id
    start_worker()

    until(lambda: "a worker that has the step type migrate" in (client.status(plan_id).waiting_for or ""))
    assert client.pause(plan_id, wait=True, timeout=60).in_flight == 0
    client.resume(plan_id)
    start_worker(env=WITH_OWN_CODE)
    assert client.wait(plan_id, 120).status == "COMPLETED"


def test_settings_from_a_file_with_a_password_from_a_variable_reach_a_worker_that_run_starts(
    redis_server, target, monkeypatch
):
    with Nacos() as nacos:
        nacos.register(target.server_port)
        Path("executor.toml").write_text(
            f'allowed_hosts = ["127.0.0.0/8"]\nallowed_tasks = []\n'
            f'[services.gateway.nacos]\nurl = "{nacos.url}/nacos/"\nusername = "ops"\n'
        )
        monkeypatch.setenv("EXECUTOR_SERVICES__GATEWAY__NACOS__PASSWORD", PASSWORD)
        with Client() as client:
            assert client.run(plan(stage("a", CHECK))).status == "COMPLETED"
            with pytest.raises(InvalidPlan, match="allowed_tasks"):
                client.submit(plan(stage("a", {"type": "celery_task", "name": "any"})))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("ALLOWED_HOSTS", "https://gateway", "is not a host"),
        ("SERVICES", '{"allowed_hosts": ["127.0.0.1"]}', "`allowed_hosts` is a setting"),
        ("CONNECTIONS", '{"bare": "127.0.0.1:6379"}', "connections.bare: .* is not a Redis address"),
        ("CONNECTIONS", '{"typo": "redis://127.0.0..1"}', "connections.typo: .* is not a Redis address"),
        ("SERVICES", '{"gateway": {}}', "give `addresses`, `nacos`, or both"),
        ("CA_FILE", "none.pem", "cannot be used"),
        ("INCLUDE", "no_such_module", "cannot be imported"),
    ],
)
def test_a_wrong_setting_is_named(monkeypatch, name, value, message):
    monkeypatch.setenv(f"EXECUTOR_{name}", value)

    with pytest.raises(BadInput, match=message):
        Client().validate(plan(stage("a", {"type": "own"})))
