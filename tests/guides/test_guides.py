"""Follows each guide as its reader would: saves its files, types its commands, and compares their output.

A block is a file if the sentence before it ends with "as `NAME`:". A `console` block is a session. In its
output, `...` stands for any text. A command must exit 0, unless the guide shows its code with `echo $?`.
"""

import json
import re
import shlex
import socket
import subprocess
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
import yaml
from redis import Redis

from executor import Client
from tests.support.docs import ROOT
from tests.support.forks import forked
from tests.support.processes import RedisServer, free_port
from tests.support.waiting import until

BLOCK = re.compile(r"(?:as\s`(?P<file>\S+)`:\n\n)?^```(?P<language>\w+)\n(?P<text>.*?)^```", re.S | re.M)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)(?:\$ echo \$\?\n(\d+)\n)?", re.M)


class Reader:
    def __init__(self, background, monkeypatch):
        self._background, self._monkeypatch = background, monkeypatch
        self._starting = []
        self.printed = {}
        self.skipped = []

    def follow(self, guide, ports=None, ready=None):
        """`ports` replaces the guide's ports. `ready` has a condition for each background command."""
        page = (ROOT / "docs/guides" / guide).read_text()
        for shown, free in (ports or {}).items():
            page = re.sub(rf"\b{shown}\b", str(free), page)
        for block in BLOCK.finditer(page):
            if block["file"]:
                Path(block["file"]).write_text(block["text"])
            elif block["language"] == "console":
                for command, output, code in COMMAND.findall(block["text"]):
                    self._type(command, output, int(code or 0), ready or {})
                self._wait_until_started()
            else:
                self.skipped += block["text"].splitlines()

    def _type(self, command, output, code, ready):
        if command.endswith(" &"):
            (condition,) = (condition for start, condition in ready.items() if command.startswith(start))
            process = self._background("sh", "-c", f"exec {command.removesuffix(' &')}")
            self._starting.append((command, process, condition))
        elif command.startswith("export "):
            self._monkeypatch.setenv(*command.removeprefix("export ").split("=", 1))
        else:
            done = run(command)
            said = f"$ {command}\n{done.stdout}{done.stderr}"
            assert done.returncode == code, said
            assert matches(output, done.stdout), said
            assert "Traceback" not in done.stderr, said
            self.printed[command] = done.stdout

    def _wait_until_started(self):
        while self._starting:
            command, process, condition = self._starting.pop(0)
            until(lambda child=process, met=condition: child.status == "exited" or met(), what=command)
            assert process.status == "running", command


@pytest.fixture
def reader(background, monkeypatch):
    return Reader(background, monkeypatch)


def run(command):
    """An `executor` command that needs no shell is forked, which spares a second of imports."""
    if re.fullmatch(r"executor [\w .=-]+", command):
        return forked(*shlex.split(command)[1:])
    return subprocess.run(["sh", "-c", command], capture_output=True, text=True, timeout=60)


def matches(shown, printed):
    """Ignores the widths of columns."""
    pattern = "".join(
        r"(.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in squeezed(shown)
    )
    return re.fullmatch(pattern, "".join(f"{line}\n" for line in squeezed(printed)))


def squeezed(text):
    return [" ".join(line.split()) for line in text.splitlines()]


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
