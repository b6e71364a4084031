"""Follows each guide as its reader would."""

import json
import re
import socket
from pathlib import Path
from urllib.request import Request, urlopen

import yaml
from redis import Redis

from executor import Client
from tests.support.docs import ROOT
from tests.support.processes import RedisServer, free_port


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def logged(file, text):
    return lambda: Path(file).exists() and text in Path(file).read_text()


def beat_has_ticked():
    with Client() as client:
        return any(finding.check == "beat" and finding.status == "ok" for finding in client.doctor())


def test_a_first_rollout_stops_at_its_failure_and_is_rolled_back(reader):
    port = free_port()

    reader.follow("first-rollout.md", {8765: port}, ready={"python3": lambda: listening(port)})

    assert reader.skipped == []
    puts = re.findall(r"PUT /(\S+)", Path("service.log").read_text())
    assert puts[:3] == ["acme/2", "globex/2", "initech/2"]
    assert sorted(puts[3:5]) == ["globex/1", "initech/1"]
    assert puts[5:] == ["acme/1"]


def test_a_ci_job_that_is_repeated_makes_one_plan(reader, start_worker, client, redis):
    start_worker(pool="threads")

    reader.follow("ci.md")

    assert reader.skipped == []
    assert [listed.status for listed in client.plans()] == ["COMPLETED"]
    assert redis.hgetall("search") == dict.fromkeys(["acme", "globex", "initech"], "enabled")


def test_the_production_fleet_works_within_its_acl_and_its_backup_opens(reader, tmp_path):
    redis_port, http_port, flower_port = free_port(), free_port(), free_port()
    ready = {
        "redis-server": logged("redis.log", "Ready to accept connections"),
        "executor worker": logged("worker.log", " ready."),
        "executor beat": beat_has_ticked,
        "executor serve": logged("serve.log", "Serving"),
        "executor flower": lambda: listening(flower_port),
    }

    reader.follow("production.md", {6380: redis_port, 8000: http_port, 5555: flower_port}, ready)

    assert all(line.startswith("docker compose ") for line in reader.skipped)
    with Redis("127.0.0.1", redis_port, username="executor", password="change-me") as redis:
        assert redis.acl_log() == []
    assert "password" in Path("flower.log").read_text().splitlines()[0]

    prometheus = yaml.safe_load(Path("prometheus.yml").read_text())
    assert all((ROOT / "deploy" / name).exists() for name in prometheus["rule_files"])
    (server,) = prometheus["scrape_configs"][0]["static_configs"][0]["targets"]
    (token,) = (text.strip() for command, text in reader.printed.items() if "token create" in command)
    request = Request(f"http://{server}/api/v1/plans/smoke", headers={"Authorization": f"Bearer {token}"})
    with urlopen(request, timeout=30) as answer:
        assert json.load(answer)["status"] == "COMPLETED"

    (folder := tmp_path / "restored").mkdir()
    Path("backup.rdb").rename(folder / "dump.rdb")
    restored = RedisServer(folder, "--appendonly", "no")
    try:
        with Client(restored.url) as client:
            assert client.status("smoke").status == "COMPLETED"
    finally:
        restored.teardown()
