"""A command never acts on another Redis, or another plan, than the one that was meant."""

from pathlib import Path

import pytest

from executor import BadInput, Client, NotFound
from executor.settings import Settings
from tests.support.cli import executor, saved, typed
from tests.support.plans import plan, post, stage
from tests.support.target import Reply

CACHE = "unix:///nowhere/cache.sock"


@pytest.mark.parametrize(("name", "value"), [("EXECUTOR_REDIS_URL", ""), ("EXECUTOR_REDIS_URI", "memory://")])
def test_an_empty_or_misspelt_address_runs_nothing(monkeypatch, tmp_path, name, value):
    monkeypatch.setenv(name, value)

    assert name in executor("run", saved(plan()), code=2).stderr
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize("value", ["", " \n"])
@pytest.mark.parametrize(
    "name",
    ["REDIS_URL", "NAMESPACE", "HOME", "CONNECTIONS__CACHE", "SERVICES__GATEWAY", "ALLOWED_HOSTS"],
)
def test_an_empty_variable_does_not_fall_through_to_the_file(monkeypatch, name, value):
    Path("executor.toml").write_text(f'redis_url = "memory://"\n[connections]\ncache = "{CACHE}"\n')
    monkeypatch.setenv(f"EXECUTOR_{name}", value)

    with pytest.raises(BadInput, match=f"EXECUTOR_{name} is empty"):
        Client()


@pytest.mark.parametrize("line", ['redis_url = ""', 'redis_url = " "', 'home = ""', 'namespace = ""'])
def test_an_empty_setting_in_the_file_is_refused(monkeypatch, line):
    monkeypatch.delenv("EXECUTOR_HOME")
    Path("executor.toml").write_text(line)

    with pytest.raises(BadInput, match=line.split()[0]):
        Client()


def test_an_address_that_is_given_must_not_be_empty_and_outranks_the_variables(monkeypatch):
    with pytest.raises(BadInput, match="redis_url: is empty"):
        Client("")
    monkeypatch.setenv("EXECUTOR_REDIS_URL", "")
    monkeypatch.setenv("EXECUTOR_REDIS_URI", CACHE)

    Client("memory://")


@pytest.mark.parametrize(
    ("name", "value", "meant"),
    [
        ("EXECUTOR_REDIS_URI", "", "REDIS_URL"),
        ("EXECUTER_REDIS_URL", CACHE, "REDIS_URL"),
        ("EXECUTOR_REDIS_HOST", "redis", "REDIS_URL"),
        ("EXECUTOR_BROKER", CACHE, "REDIS_URL"),
        ("EXECUTOR_NAME_SPACE", "staging", "NAMESPACE"),
        ("EXECUTOR_CONNECTION__CACHE", CACHE, "CONNECTIONS__CACHE"),
        ("EXECUTOR_CONNECTIONS_CACHE", CACHE, "CONNECTIONS__CACHE"),
        ("EXECUTOR_ALLOWED_HOST", "gateway", "ALLOWED_HOSTS"),
    ],
)
def test_a_misspelt_variable_that_chooses_a_target_is_refused(monkeypatch, name, value, meant):
    monkeypatch.setenv("EXECUTOR_CONNECTIONS__OTHER", CACHE)
    monkeypatch.setenv(name, value)

    with pytest.raises(BadInput, match=f"{name} is not a setting; did you mean EXECUTOR_{meant}\\?"):
        Client()


def test_a_variable_that_just_misses_a_connection_of_the_file_is_refused(monkeypatch):
    Path("executor.toml").write_text(f'[connections]\nedge-cache = "{CACHE}"\n')
    monkeypatch.setenv("EXECUTOR_CONNECTIONS__EDGE_CACHE", CACHE)

    with pytest.raises(BadInput, match="`edge-cache` and `edge_cache`"):
        Client()


def test_a_connection_that_renders_to_null_is_not_the_default_redis(redis):
    write = {"type": "redis_write", "key": "cfg", "value": "new", "connection": "{{ tenant.redis }}"}
    spec = plan(stage("a", write), tenants=[{"id": "acme", "redis": None}])

    assert "tenant.redis is empty" in executor("run", saved(spec), code=2).stderr
    assert redis.get("cfg") is None


def test_the_variables_of_other_programs_are_harmless(monkeypatch, caplog):
    plain = Settings.load()
    others = "NUMBER MEMORY CORES NAME SERVICE_HOST SERVICE_PORT_HTTP REDIS_SERVICE_HOST REDIS_SERVICE_PORT"
    for name in [*others.split(), "REDIS_PORT_6379_TCP_ADDR"]:
        monkeypatch.setenv(f"EXECUTOR_{name}", "1")
    for name in ("PORT", "REDIS_PORT", "SERVICES_PORT", "REDIS_PORT_6379_TCP"):
        monkeypatch.setenv(f"EXECUTOR_{name}", "tcp://127.0.0.1:6379")
    monkeypatch.setenv("EXECUTOR_SECRET_CACHE", CACHE)
    monkeypatch.setenv("EXECUTOR_LOG_FORMAT", "")

    assert (Settings.load(), caplog.text) == (plain, "")


def test_a_change_on_the_private_redis_is_announced_once(tmp_path):
    spec = plan()

    [line] = executor("submit", saved(spec), "--json").stderr.splitlines()

    assert line == f"No Redis is configured, so this acts on the private one in {tmp_path}/home/redis."
    assert executor("cancel", spec["name"], "--yes").stderr.count(line) == 1
    assert executor("status", spec["name"]).stderr == ""


def test_a_prefix_needs_six_characters(client):
    plan_id = client.submit(plan()).id
    named = client.submit(plan(name=plan_id[:2])).id
    schedule_id = client.schedules.add({"name": "nightly", "cron": "0 0 * * *", "plan": plan()}).id

    assert "at least 6 characters" in executor("rollback", plan_id[:5], "--yes", code=2).stderr
    with pytest.raises(NotFound, match="at least 6 characters"):
        client.schedules.pause(schedule_id[:9])

    assert [client.status(plan_id[:size]).id for size in (6, 2)] == [plan_id, named]
    assert client.schedules.get(schedule_id[:10]).status == "ACTIVE"


def test_a_key_gives_the_exit_code_of_its_plan(client, start_worker, target):
    start_worker(pool="threads")
    target.on("/call/bad", Reply(400))

    def again(spec, code):
        said = executor("submit", saved(spec), "--key", spec["name"], code=code).stderr
        assert f"already exists: {client.status(spec['name']).id}" in said

    good, bad = (plan(stage("call", post(target, "call")), tenants=[tenant]) for tenant in ("good", "bad"))
    for spec in (good, bad):
        assert executor("submit", saved(spec), "--key", spec["name"], "--hold").stderr == ""
        again(spec, 0)
        typed(f"start {spec['name']}")
        client.wait(spec["name"], 60)

    again(good, 0)
    again(bad, 1)
    client.rollback(good["name"], wait=True, timeout=60)
    again(good, 1)
