"""How the ledger's scripts are put together and sent."""

import re
from importlib.resources import files
from pathlib import Path

import pytest

from executor.ledger.scripts import source
from tests.support.plans import plan

LUA = Path(str(files("executor.ledger") / "lua"))
SHARED = [file for file in LUA.rglob("*.lua") if "shared" in file.relative_to(LUA).as_posix()]
NAMES = sorted(str(it.relative_to(LUA).with_suffix("")) for it in LUA.rglob("*.lua") if it not in SHARED)


def test_a_script_keeps_every_shared_function_that_it_calls():
    shared = {name for file in SHARED for name in re.findall(r"local function (\w+)", file.read_text())}
    for name in NAMES:
        called = set(re.findall(r"(?<![\w.:])(\w+)\(", source(name))) & shared
        assert called <= set(re.findall(r"local (?:function )?(\w+)", source(name))), name


def test_a_script_leaves_out_the_rest():
    assert "function send_stage" in source("send")
    assert "function write_task" not in source("send")


@pytest.mark.parametrize("fault", ["SCRIPT FLUSH", "CLIENT KILL TYPE normal"])
def test_scripts_outlast(client, redis, fault):
    submitted = client.submit(plan())

    redis.execute_command(*fault.split())

    assert client.status(submitted.id).total == 1
