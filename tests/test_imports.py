"""A public name or a command loads only what it needs, and a client loads the rest before it is used."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic_core import to_json

import executor
from executor import Client
from executor.domain.model import DeferredModel
from tests.support.plans import plan

SLOW = {
    "celery",
    "croniter",
    "jinja2",
    "jmespath",
    "kombu",
    "regex",
    "urllib3",
    "yaml",
    "executor.steps",
}
# These are optional extras, or libraries that few processes ever use.
NEVER_PRELOADED = (
    "opentelemetry",
    "executor.telemetry.otlp",
    "executor.local.memory",
    "executor.databases.postgres",
    "executor.databases.mysql",
    "jsonschema",
    "apprise",
    "scipy",
    "cron_descriptor",
)


def modules_after(statement):
    program = f"import sys; {statement}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


def test_a_public_name_loads_no_more_than_its_module():
    by_module = modules_after("from executor.domain.outcomes import Wait")

    assert modules_after("from executor import Wait") == by_module


@pytest.mark.parametrize("command", ["status", "tasks", "events", "pause", "cancel", "plans", "dlq list"])
def test_a_command_that_reads_or_stops_a_plan_loads_no_slow_library(redis_server, command):
    with Client() as client:
        plan_id = client.submit(plan()).id
    arguments = command.split() if command in ("plans", "dlq list") else [command, plan_id]

    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "executor", *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
    )

    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "redis" in loaded
    assert loaded & SLOW == set()


def test_a_client_loads_at_once_all_that_its_threads_and_forks_could_need():
    loaded = modules_after("from executor import Client; Client()")

    assert {
        name for name in imported_in_functions() - loaded if not name.startswith(NEVER_PRELOADED)
    } == set()


def test_a_deferred_model_that_is_read_inside_another_can_be_dumped():
    class Inner(DeferredModel):
        size: int

    class Outer(DeferredModel):
        inner: Inner

    inner = Outer.model_validate({"inner": {"size": 1}}).inner

    assert Inner.__pydantic_complete__
    assert to_json([inner]) == b'[{"size":1}]'


def imported_in_functions():
    """Returns the modules that are imported inside a function, in the client or in a folder below it."""
    package = Path(executor.__file__).parent
    files = [
        file for file in package.glob("*/**/*.py") if file.relative_to(package).parts[0] not in ("api", "cli")
    ]
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
    inner = (part for node in nodes if isinstance(node, ast.FunctionDef) for part in ast.walk(node))
    return {node.module for node in inner if isinstance(node, ast.ImportFrom)}
