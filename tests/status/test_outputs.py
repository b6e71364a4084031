"""The outputs that people can list."""

import json

import pytest

from executor import BadInput, NotFound
from tests.support.bench import probe
from tests.support.plans import SECRET, plan, stage

ACCOUNT = '{"user": "deploy", "password": "hunter2"}'


@pytest.fixture(autouse=True)
def _with_secrets(monkeypatch):
    monkeypatch.setenv("EXECUTOR_SECRET_TOKEN", SECRET)
    monkeypatch.setenv("EXECUTOR_SECRET_UNNAMED", "73914628")
    monkeypatch.setenv("EXECUTOR_SECRET_ACCOUNT", ACCOUNT)


def listed(bench, plan_id, **keys):
    return [(kept.tenant, kept.step, kept.output) for kept in bench.client.outputs(plan_id, **keys)]


def test_outputs_are_listed_by_tenant_and_step(bench):
    bench.probes["count"] = lambda context: {"rows": len(bench.calls)}
    steps = probe("count", id="b"), probe("count"), probe("nothing", id="a")

    plan_id = bench.ended(plan(stage("only", *steps), tenants=2))

    first, second = (
        [("t0", "a", None), ("t0", "b", {"rows": 1})],
        [("t1", "a", None), ("t1", "b", {"rows": 4})],
    )
    assert listed(bench, plan_id) == first + second
    assert listed(bench, plan_id, step="b", tenants="t1") == second[1:]
    with pytest.raises(NotFound, match="no step with the id 'c'; known: a, b"):
        bench.client.outputs(plan_id, step="c")


def test_no_secret_or_sensitive_value_is_listed(bench):
    echoed = {"named": f"is {SECRET}", "derived": SECRET.upper(), "unnamed": 73914628, "minted-1234": [7]}
    bench.probes |= {
        "mint": lambda _: {"token": "minted-1234"},
        "mark": lambda context: context.redactor.mark_sensitive("marked") or "an old password",
        "echo": lambda _: echoed,
    }
    steps = [
        probe("mint", id="token", sensitive=True),
        probe("mark", id="marked"),
        probe("{{ secret('TOKEN') | upper }}"),
        probe("echo", id="echo"),
    ]

    plan_id = bench.ended(plan(stage("only", *steps)))

    shown = {"named": "is [secret]", "derived": "[secret]", "unnamed": "[secret]", "[secret]": [7]}
    assert listed(bench, plan_id) == [("t0", "echo", shown)]
    assert listed(bench, plan_id, step="marked") == []
    with pytest.raises(BadInput, match="is sensitive"):
        bench.client.outputs(plan_id, step="token")


def test_an_output_that_replaces_a_masked_one_is_listed(bench):
    bench.probes["first"] = lambda _: "73914628"
    bench.fail("fails")

    plan_id = bench.ended(plan(stage("only", probe("first", id="it"), probe("fails"))))
    assert listed(bench, plan_id) == [("t0", "it", "[secret]")]
    bench.probes["first"] = lambda _: "harmless"
    bench.client.retry(plan_id)
    bench.drain()

    assert listed(bench, plan_id) == [("t0", "it", "harmless")]


def test_an_echo_that_was_kept_unmasked_is_masked_when_it_is_listed(bench):
    bench.probes |= dict.fromkeys(["echo", "mint"], lambda _: {"token": "minted-1234", "for": "tenant-zero"})
    steps = probe("echo", id="echo"), probe("mint", id="token", sensitive=True)

    plan_id = bench.ended(plan(stage("only", *steps), tenants=["tenant-zero"]))

    assert listed(bench, plan_id) == [("tenant-zero", "echo", {"token": "[secret]", "for": "tenant-zero"})]


def test_a_secret_that_is_json_is_masked_where_a_step_has_parsed_it(bench):
    bench.probes["echo"] = lambda _: {"json": {"account": json.loads(ACCOUNT), "n": 1}}

    plan_id = bench.ended(plan(stage("only", probe("{{ secret('ACCOUNT') }}"), probe("echo", id="echo"))))

    assert listed(bench, plan_id) == [("t0", "echo", {"json": {"account": "[secret]", "n": 1}})]
