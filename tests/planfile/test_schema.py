"""`executor schema`, and the rules for hosts."""

import json
import subprocess
import sys

import pytest
import yaml
from jsonschema import Draft202012Validator

from executor import Client
from executor.net.http.addresses import is_allowed
from tests.support.docs import ROOT
from tests.support.plans import plan, stage
from tests.support.processes import WITH_OWN_CODE


def flaws(spec, schema=None):
    return [error.json_path for error in Draft202012Validator(schema or Client().schema()).iter_errors(spec)]


def test_the_schema_takes_every_example_and_the_other_spellings():
    write = {
        "type": "redis_write",
        "key": "k",
        "op": "ZADD",
        "value": 1,
        "score": "{{ tenant.n }}",
        "ttl": "1h",
    }
    specs = [yaml.safe_load(path.read_text()) for path in (ROOT / "examples").glob("*/plan.yaml")]
    specs.append(
        plan(stage("a", write), maxConcurrency=2, onFailure="ROLLBACK_ALL", tenants={"url": "http://a"})
    )

    Draft202012Validator.check_schema(Client().schema())
    assert [flaws(spec) for spec in specs] == [[]] * 7


def test_the_schema_finds_mistakes_in_a_plan_and_in_a_custom_step(monkeypatch):
    for name, value in WITH_OWN_CODE.items():
        monkeypatch.setenv(name, value)
    steps = [
        {"type": "wait"},
        {"type": "http", "uri": "x"},
        {"type": "migrate", "database": "d", "batches": 0},
    ]
    schema = json.loads(subprocess.check_output([sys.executable, "-m", "executor", "schema"]))

    found = flaws(plan(stage("a", *steps), priority="soon"), schema)

    assert sorted(found) == [
        "$.priority",
        *(f"$.stages[0].steps{path}" for path in ("[0]", "[1]", "[2].batches")),
    ]
    assert "migrate" in schema["$defs"]["AnyStep"]["properties"]["type"]["anyOf"][0]["enum"]


@pytest.mark.parametrize(
    ("rule", "allowed", "refused"),
    [
        (
            "gateway",
            ["http://gateway", "https://GATEWAY.:8443/a"],
            ["http://gateway.other", "http://gateway@other"],
        ),
        ("gateway:443", ["https://gateway"], ["http://gateway", "https://gateway:8443"]),
        (
            "*.internal",
            ["http://a.b.internal"],
            ["http://internal", "http://notinternal", "http://other/a.internal"],
        ),
        ("10.0.0.0/8", ["http://10.1.2.3:80"], ["http://11.0.0.1", "http://10.0.0.1.other"]),
        ("::1/128", ["http://[::1]:80"], ["http://[::2]"]),
    ],
)
def test_allowed_hosts(rule, allowed, refused):
    assert [url for url in allowed + refused if is_allowed(url, [rule])] == allowed
