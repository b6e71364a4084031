"""The options of a Redis URL work in every process, or are refused by name."""

import re
import sys

import pytest

from executor import BadInput, Client
from executor.net.redis_url import normalise
from tests.support.flower import flower_api, flower_tasks
from tests.support.plans import plan, stage
from tests.support.processes import Process, free_port
from tests.support.waiting import until

COMMON = (
    "socket_timeout=5&socket_connect_timeout=4&health_check_interval=2&retry_on_timeout=true"
    "&socket_read_size=4096&client_name=rollouts&decode_responses=True&encoding=UTF8&legacy_responses=false"
)


def test_every_process_works_with_the_options_of_redis_py_and_celery(
    start_redis, certificate, tmp_path, monkeypatch
):
    (cert, key), tls_port, port = certificate, free_port(), free_port()
    tls = f"--tls-port {tls_port} --tls-cert-file {cert} --tls-key-file {key} --tls-ca-cert-file {cert}"
    server = start_redis(*tls.split(), "--user", "ops", "on", ">hush;@1", "~*", "&*", "+@all")
    url = (
        f"rediss://127.0.0.1:{tls_port}?username=ops&password=hush%3B%401&db=2&{COMMON}&protocol=3"
        f"&socket_keepalive=yes&ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={cert}&ssl_certfile={cert}"
        f"&ssl_keyfile={key}&ssl_password=hush&ssl_check_hostname=true&ssl_min_version=771"
    )
    monkeypatch.setenv("EXECUTOR_REDIS_URL", url)
    monkeypatch.setenv("EXECUTOR_CONNECTIONS__OTHER", url.replace("db=2", "db=0"))
    command = [sys.executable, "-m", "executor", "up", f"--flower-port={port}", "--concurrency=2"]
    up = Process([*command, f"--port={free_port()}"], tmp_path)
    try:
        write = {"type": "redis_write", "key": "cfg", "value": "new", "connection": "other"}
        with Client() as client:
            spec = plan(stage("switch", write), name="routing")
            client.schedules.add({"name": "often", "cron": "* * * * * *", "plan": spec})

        done = ("switch", "tenant t0, plan routing", "SUCCESS", "'completed'")
        until(lambda: done in (flower_tasks(up, port) or ()))
        queues, workers = flower_api(up, port, "queues/length"), flower_api(up, port, "workers?refresh=1")
        names = {
            entry["name"]
            for entry in server.client.client_list()
            if entry["user"] == "ops" and entry["db"] == "2"
        }
    finally:
        up.teardown()
        print(up.logs())

    assert (server.client.get("cfg"), "executor.stages" in str(queues)) == ("new", True)
    assert "rollouts" in names
    assert "hush" not in f"{up.logs()}{workers}"


@pytest.mark.parametrize(
    "url",
    [
        "redis://127.0.0.1:{port}/1?protocol=2&{common}",
        "REDIS://127.0.0.1:{port}?db=1&retry_on_error=TimeoutError",
        "unix://{socket}?db=1&{common}",
        "redis+socket://{socket}?virtual_host=1",
        "socket://{socket}?virtual_host=1",
    ],
)
def test_the_ledger_the_broker_and_the_result_store_read_a_url_alike(start_redis, tmp_path, url):
    server = start_redis("--unixsocket", socket := tmp_path / "s")

    with Client(url.format(port=server.port, socket=socket, common=COMMON)) as client:
        client.submit(plan())
        app = client._system.get().celery
        app.backend.mark_as_done("id", 7)
        with app.connection_for_read() as broker, broker.SimpleQueue("own") as queue:
            queue.put("hello")
            assert queue.get(timeout=30).payload == "hello"

        assert (app.AsyncResult("id").get(30), len(client.plans())) == (7, 1)
    assert list(server.client.info("keyspace")) == ["db1"]


@pytest.mark.parametrize(
    ("url", "why"),
    [
        ("redis://HOST?socket_timout=5", "socket_timout is not supported.*socket_timeout"),
        ("redis://HOST?visibility_timeout=5", "visibility_timeout is not supported"),
        ("redis://HOST?credential_provider=own.Provider", "credential_provider is not supported"),
        ("redis://HOST?max_connections=5", "max_connections is not supported"),
        ("redis://HOST?socket_timeout=soon", "socket_timeout has a value that cannot be used"),
        ("redis://HOST?socket_timeout=0.1", "socket_timeout must be at least 1"),
        ("redis://HOST?socket_timeout=inf", "socket_timeout must be"),
        ("redis://HOST?socket_connect_timeout=0", "socket_connect_timeout must be"),
        ("redis://HOST?protocol=4", "protocol has a value"),
        ("redis://HOST?encoding=latin-1", "encoding must be utf-8"),
        ("redis://HOST?ssl_cert_reqs=required", "ssl_cert_reqs needs TLS.*rediss"),
        ("rediss://HOST?ssl_cert_reqs=maybe", "ssl_cert_reqs has a value"),
        ("rediss://HOST?ssl_min_version=12", "ssl_min_version must be"),
        ("rediss://HOST?ssl_validate_ocsp=true", "ssl_validate_ocsp is not supported"),
        ("unix:///redis.sock?socket_keepalive=true", "socket_keepalive is not for a Unix socket"),
        ("redis+sentinel://HOST/main?sentinel_pasword=hush@hush", "sentinel_pasword .*sentinel_password"),
        ("redis+sentinel://HOST/main?ssl_ca_certs=ca.pem", "ssl_ca_certs needs TLS"),
    ],
)
def test_an_option_that_cannot_work_is_refused_by_its_name(url, why):
    with pytest.raises(BadInput) as refusal:
        normalise(url.replace("HOST", ":hush@127.0.0.1:1"))

    assert re.search(why, str(refusal.value))
    assert "hush" not in str(refusal.value)
