"""How the ledger's scripts are put together and sent."""

import re
from importlib.resources import files

import pytest

from executor.domain.errors import Rejected
from executor.ledger.scripts import script_named
from tests.support.plans import plan


def source_named_in(error):
    path, number = re.search(r"([\w/]+\.lua):(\d+)", str(error)).groups()
    return path, files("executor").joinpath(path).read_text().splitlines()[int(number) - 1]


def test_a_file_that_many_others_include_is_included_once():
    assert script_named("ledger/task/commit").text.count("local function key(") == 1


def test_a_script_has_only_what_it_includes():
    assert "function send_stage" in script_named("ledger/task/send").text
    assert "function write_task" not in script_named("ledger/task/send").text


def test_a_command_that_fails_in_a_script_is_reported_with_its_file_and_line(client, redis):
    redis.set("executor:feed", "text")

    with pytest.raises(Rejected, match="WRONGTYPE") as raised:
        client.submit(plan())

    path, line = source_named_in(raised.value)
    assert path == "ledger/lua/lib/feed.lua"
    assert "XADD" in line


def test_an_error_in_lua_is_reported_with_its_file_and_line(client):
    with pytest.raises(Rejected) as raised:
        client._system.get().connection.run("ledger/task/send", messages="no list")

    path, line = source_named_in(raised.value)
    assert path == "ledger/lua/task/send.lua"
    assert "input.messages" in line
    assert "user_script" not in str(raised.value)


@pytest.mark.parametrize("fault", ["SCRIPT FLUSH", "CLIENT KILL TYPE normal"])
def test_scripts_outlast(client, redis, fault):
    submitted = client.submit(plan())

    redis.execute_command(*fault.split())

    assert client.status(submitted.id).total == 1
