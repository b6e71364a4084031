import json
import shlex

import pytest
from typer.testing import CliRunner

from executor.cli import app
from tests.support.cli import saved, typed
from tests.support.plans import plan


def validate(text, options=""):
    return CliRunner().invoke(
        app, ["validate", saved(plan()), "--tenants", "-", "--json", *shlex.split(options)], text
    )


def ids(done):
    assert done.exit_code == 0, done.output
    return [tenant["id"] for tenant in json.loads(done.stdout)["tenants"]]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("\ufeffid,unit\r\na,x\r\nb,y\r\n", ""),
        ("a\nb\n", "--no-header"),
        ('[\n{"name": "a"},\n{"name": "b"}\n]', "--id-field name"),
        ('{"id": "a"}\n{"id": "b"}\n', ""),
    ],
)
def test_tenants_from_standard_input(text, options):
    assert ids(validate(text, options)) == ["a", "b"]


@pytest.mark.parametrize("text", ["", "portal_name\na\n"])
def test_standard_input_that_is_empty_or_may_have_a_header_is_refused(text):
    done = validate(text)

    assert done.exit_code != 0
    assert "(standard input)" in f"{done.output}{done.exception}"


def test_the_tasks_of_one_plan_give_the_tenants_of_the_next(client):
    first = client.submit(plan(tenants=["acme", "globex"]), hold=True)

    assert ids(validate(typed(f"tasks {first.id} --json"))) == ["acme", "globex"]
