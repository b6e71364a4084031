"""Each kind of Redis that Executor can use."""

import stat
from pathlib import Path

import pytest
import redis as redis_py

from executor import Client
from tests.support.cli import executor, own_processes, reported, saved
from tests.support.plans import plan, post, stage
from tests.support.processes import RedisServer, free_port
from tests.support.waiting import until

WRITE = {"type": "redis_write", "key": "cfg:{{ tenant.id }}", "value": "green"}


@pytest.mark.parametrize("home", ["a home é", "long" * 40])
def test_the_private_redis_starts_on_demand_stops_by_itself_and_forgets_nothing(tmp_path, monkeypatch, home):
    monkeypatch.setenv("EXECUTOR_HOME", home)
    ended = reported("run", saved(plan(stage("switch", WRITE))))

    until(lambda: not own_processes(tmp_path))

    with Client() as client, redis_py.from_url(client.redis_url, decode_responses=True) as redis:
        assert (client.status(ended["id"]).status, redis.get("cfg:t0")) == ("COMPLETED", "green")
        config = redis.config_get()
        wanted = {"port": "0", "appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}
        assert wanted.items() <= config.items()
        for path in (Path(config["unixsocket"]), Path(config["dir"])):
            assert stat.S_IMODE(path.stat().st_mode) == 0o700


def test_a_private_redis_that_is_running_already_is_made_to_sync_each_write():
    with Client() as first, redis_py.from_url(first.redis_url, decode_responses=True) as redis:
        redis.config_set("appendfsync", "everysec")

        executor("plans")

        assert redis.config_get("appendfsync") == {"appendfsync": "always"}


def test_commands_that_start_at_once_share_one_private_redis(background):
    runs = [background("executor", "run", saved(plan())) for _ in range(3)]

    assert [run.process.wait(120) for run in runs] == [0, 0, 0]
    assert len(reported("tenant", "t0")["tasks"]) == 3


def test_a_run_that_is_killed_leaves_no_process_and_a_later_wait_finishes_its_plan(
    background, target, tmp_path
):
    gate = target.hold("/one")
    spec = plan(stage("one", post(target, "one")), stage("bake", {"type": "wait", "duration": 1}))
    run = background("executor", "run", saved(spec))
    until(target.requests)

    run.kill()
    gate.set()
    until(lambda: not own_processes(tmp_path))

    assert reported("wait", spec["name"])["status"] == "COMPLETED"
    assert target.paths() == ["/one/t0"]


def test_in_memory_a_plan_runs_and_nothing_is_kept(monkeypatch, tmp_path):
    monkeypatch.setenv("EXECUTOR_REDIS_URL", "memory://")
    file = saved(plan(stage("switch", WRITE), stage("bake", {"type": "wait", "duration": 0.1}), tenants=30))

    assert reported("run", file)["counts"] == {"COMPLETED": 30}

    assert reported("plans") == []
    assert reported("doctor")[0]["status"] == "warning"
    assert "would be lost" in executor("submit", file, code=2).stderr
    assert not (tmp_path / "home").exists()


def test_in_memory_each_op_is_undone():
    ops = [{}, {"field": "f", "ttl": 60}, {"op": "lpush"}, {"op": "sadd"}, {"op": "zadd", "score": 0.1}]
    steps = [{"type": "redis_write", "key": f"cfg:{at}", "value": "new", **op} for at, op in enumerate(ops)]
    with Client("memory://") as client, redis_py.Redis.from_url(client.redis_url) as redis:
        redis.set("cfg:0", b"\xffold")
        redis.rpush("cfg:gone", "a", "b")
        done = client.run(
            plan(stage("a", *steps, {"type": "redis_write", "key": "cfg:gone", "op": "delete"}))
        )
        assert (done.status, len(redis.keys("cfg:*"))) == ("COMPLETED", 5)

        assert client.rollback(done.id, wait=True).status == "ROLLED_BACK"

        assert sorted(redis.keys("cfg:*")) == [b"cfg:0", b"cfg:gone"]
        assert (redis.get("cfg:0"), redis.lrange("cfg:gone", 0, -1)) == (b"\xffold", [b"a", b"b"])


def test_only_run_falls_back_to_memory_and_no_step_follows_it_there(monkeypatch, target):
    monkeypatch.setenv("EXECUTOR_REDIS_URL", f"redis://127.0.0.1:{free_port()}/0")
    monkeypatch.setenv("EXECUTOR_FALLBACK_TO_MEMORY", "true")
    file = saved(plan(stage("call", post(target, "call")), stage("switch", WRITE), retry={"max_retries": 0}))

    run = executor("run", file, code=1)

    assert "Going on in memory" in run.stderr
    assert "REDIS_UNAVAILABLE in stage switch" in run.stdout
    assert target.paths() == ["/call/t0"]
    executor("submit", file, "--wait", code=7)


def test_a_password_another_database_and_tls(tmp_path, monkeypatch, certificate):
    port = free_port()
    tls = f"--tls-port {port} --tls-cert-file cert.pem --tls-key-file key.pem --tls-auth-clients no"
    server = RedisServer(tmp_path, *tls.split(), "--requirepass", "p@ss/word")
    url = f"rediss://:p%40ss%2Fword@127.0.0.1:{port}/3"
    try:
        monkeypatch.setenv("EXECUTOR_REDIS_URL", url)
        assert "certificate verify failed" in executor("plans", code=7).stderr
        monkeypatch.setenv("EXECUTOR_REDIS_URL", f"{url}?ssl_ca_certs={tmp_path}/cert.pem")
        executor("run", saved(plan(stage("switch", WRITE), stage("more"))))
        with redis_py.Redis("127.0.0.1", server.port, password="p@ss/word") as redis:
            assert list(redis.info("keyspace")) == ["db3"]
    finally:
        server.teardown()


def test_run_neither_starts_without_its_secret_nor_uses_another_runs(background, target, monkeypatch):
    gate = target.hold("/call")
    file = saved(plan(stage("call", post(target, "call", body="{{ secret('TOKEN') }}"))))
    assert "would lack EXECUTOR_SECRET_TOKEN" in executor("run", file, code=2).stderr
    first = background("executor", "run", file, env={"EXECUTOR_SECRET_TOKEN": "production"})
    until(target.requests)

    monkeypatch.setenv("EXECUTOR_SECRET_TOKEN", "staging")
    assert "would use its own EXECUTOR_SECRET_TOKEN" in executor("run", file, code=6).stderr

    gate.set()
    assert first.process.wait(60) == 0
    assert len(reported("plans")) == 1
