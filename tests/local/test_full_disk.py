"""A full disk gives one clear line. The disk is a small tmpfs that only the test's own processes see."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from executor import ExecutorError, Unreachable
from tests.support.cli import saved
from tests.support.plans import plan, post, stage
from tests.support.waiting import until


class Disk:
    def __init__(self, path, holder):
        self.path, self._filler = path, Path(f"/proc/{holder.process.pid}/root{path}/filler")
        self.entering = ["nsenter", "-U", "-m", "--preserve-credentials", f"--wd={path.parent}"]
        self.entering += ["-t", str(holder.process.pid)]

    def fill(self):
        with pytest.raises(OSError, match="No space"):
            self._filler.write_bytes(bytes(9 * 2**20))

    def free(self):
        self._filler.unlink()

    def files(self):
        return [file.name for file in self._filler.parent.rglob("*") if file.is_file()]

    def executor(self, *arguments, code=0, **variables):
        done = subprocess.run(
            [*self.entering, "executor", *arguments],
            capture_output=True,
            text=True,
            env=os.environ | variables,
            timeout=120,
        )
        assert done.returncode == code, done.stderr
        return done


@pytest.fixture
def disk(tmp_path, background):
    (path := tmp_path / "disk").mkdir()
    script = "mount -t tmpfs -o size=8m tmpfs disk && echo mounted && exec sleep 600"
    holder = background("unshare", "--map-root-user", "--mount", "sh", "-c", script)
    until(lambda: holder.logs() or holder.status == "exited")
    assert holder.logs() == "mounted\n"
    return Disk(path, holder)


def test_the_private_redis_does_not_start_on_it(disk):
    disk.fill()

    [line] = disk.executor("submit", saved(plan()), code=7, EXECUTOR_HOME=str(disk.path)).stderr.splitlines()

    assert f"The disk of the private Redis is full: {disk.path}/redis" in line


def test_a_run_ends_when_it_fills_and_goes_on_once_it_has_room(disk, background, target, monkeypatch):
    monkeypatch.setenv("EXECUTOR_HOME", str(disk.path))
    monkeypatch.setenv("EXECUTOR_LEASE_SECONDS", "2")
    gate = target.hold("/one")
    spec = plan(stage("one", post(target, "one")), *(stage(f"more-{number}") for number in range(9)))
    run = background(*disk.entering, "executor", "run", saved(spec))
    until(target.requests)

    disk.fill()
    gate.set()

    assert run.process.wait(60) == 7
    assert "Traceback" not in run.logs()
    assert "The disk of the private Redis is full" in run.logs().splitlines()[-1]
    disk.free()
    assert json.loads(disk.executor("wait", spec["name"], "--json").stdout)["status"] == "COMPLETED"


def test_a_process_that_stays_gets_the_private_redis_back(disk, background):
    script = """
import sys, time, executor
client = executor.Client()
while True:
    try:
        client.submit(sys.argv[1], hold=True)
        print("stored", flush=True)
    except executor.Unreachable as error:
        print(error, flush=True)
    time.sleep(0.05)
"""
    command = [*disk.entering, sys.executable, "-c", script, saved(plan())]
    user = background(*command, env={"EXECUTOR_HOME": str(disk.path)})
    until(lambda: "stored" in user.logs())

    disk.fill()
    until(lambda: user.logs().count("is full") > 5)
    disk.free()

    until(lambda: user.logs().endswith("stored\n"))


def test_a_redis_that_cannot_save_says_so(client, redis, tmp_path):
    (tmp_path / "dump.rdb").mkdir()
    redis.config_set("save", "3600 1")
    redis.bgsave()
    until(lambda: redis.info("persistence")["rdb_last_bgsave_status"] == "err")

    with pytest.raises(Unreachable, match=r"cannot write to its disk, which may be full") as raised:
        client.submit(plan())

    assert raised.type is Unreachable


def test_export_and_archive_leave_no_part_of_a_file(disk, client):
    plan_id = client.cancel(client.submit(plan()).id, wait=True).id
    disk.fill()

    for command in ("export", "archive"):
        [line] = disk.executor(command, plan_id, "--to", str(disk.path), code=2).stderr.splitlines()
        assert "No space left on device" in line

    assert (disk.files(), client.status(plan_id).status) == (["filler"], "CANCELLED")


@pytest.mark.parametrize("command", [["plans"], ["status", "p"], ["export", "p"]])
def test_standard_output(client, command):
    client.submit(plan(name="p"))

    with Path("/dev/full").open("w") as full:
        done = subprocess.run(["executor", *command], stdout=full, stderr=subprocess.PIPE, text=True)

    assert (done.returncode, done.stderr) == (1, "The output cannot be written: No space left on device.\n")


def test_the_worker_of_a_run_needs_a_temporary_file(client, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))

    with pytest.raises(
        ExecutorError, match="No worker can be started, because its log file cannot be created"
    ):
        client.run(plan())
