"""How the ledger's scripts are put together and sent."""

import ast
import re
from importlib.resources import files
from pathlib import Path

import pytest

from executor.domain.errors import Rejected
from executor.domain.limits import VALUE_BYTES
from executor.ledger.scripts import script_named
from executor.steps.redis_write.scripts import DUMPED_ENTRIES, source
from tests.support.plans import plan

PACKAGE = Path(files("executor"))
# A script begins with its inputs and its result. Other Lua files are only included.
SCRIPTS = {
    file.relative_to(PACKAGE).with_suffix("").as_posix().replace("/lua/", "/")
    for file in PACKAGE.glob("*/lua/**/*.lua")
    if "\n-- Result" in file.read_text()
}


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


def script_calls():
    """Yields the name and the keywords of each call in the source that runs one of the subjects' scripts."""
    texts = (file.read_text() for file in PACKAGE.rglob("*.py"))
    for text in (text for text in texts if any(name in text for name in SCRIPTS)):
        for node in ast.walk(ast.parse(text)):
            match node:
                case ast.Call(args=[ast.Constant(str(name)), *_]) if name in SCRIPTS:
                    yield name, {keyword.arg for keyword in node.keywords if keyword.arg}


def test_each_script_is_run_by_one_function():
    assert sorted(name for name, _ in script_calls()) == sorted(SCRIPTS)


def test_a_script_reads_every_input_that_it_is_given():
    unread = {
        name: keywords - set(re.findall(r"\binput\.(\w+)", script_named(name).text))
        for name, keywords in script_calls()
    }

    assert len(unread) > 50
    assert {name: keywords for name, keywords in unread.items() if keywords} == {}


def test_the_scripts_of_redis_write_have_the_limits_of_the_step():
    assert f"MOST_BYTES, MOST_ENTRIES = {VALUE_BYTES}, {DUMPED_ENTRIES}\n" in source("write")
