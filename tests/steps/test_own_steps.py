"""Custom steps that are defined in this process, under the fixture that `executor.testing` gives users."""

import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import model_validator

from executor import BadInput, Client, InvalidPlan, Step, StepError, Wait, step
from executor.testing import (  # noqa: F401
    executor_client,
    executor_connections,
    executor_longest_wait,
    executor_real_connections,
)
from tests.support.plans import plan, stage

pytestmark = pytest.mark.usefixtures("_afresh")
STORE = {}


@pytest.fixture
def _afresh():
    STORE.clear()


@pytest.fixture
def client(executor_client):  # noqa: F811
    return executor_client


@step("count_up")
class CountUp(Step):
    def run(self, context):
        context.state["was"] = STORE.get("count", 0)
        context.save()
        STORE["count"] = context.state["was"] + 1

    def undo(self, context):
        STORE["count"] = context.run_state["was"]


@step("behave")
class Behave(Step):
    read_only = True
    low: int = 0
    high: int = 10

    @model_validator(mode="after")
    def _in_order(self):
        if self.low > self.high:
            raise ValueError("`low` is above `high`")
        return self

    def run(self, context):
        return STORE["behaviour"](context)


def broken(_):
    raise StepError("broken", code="not ready!")


def test_an_hours_wait_is_cut_short(client):
    STORE["behaviour"] = lambda context: (
        None if context.state else context.state.update(again=True) or Wait(3000)
    )

    assert client.run(plan(stage("a", {"type": "behave"}), tenants=3), timeout=60).status == "COMPLETED"


class TestNamedConnections:
    SPEC = plan(
        stage(
            "a", *({"type": "redis_write", "key": "cfg", "value": name, "connection": name} for name in "ab")
        )
    )

    @pytest.fixture(autouse=True)
    def _configured(self, redis_server, monkeypatch):
        for name in "AB":
            monkeypatch.setenv(f"EXECUTOR_CONNECTIONS__{name}", redis_server.url)

    def test_each_is_in_memory_with_its_own_data(self, client, executor_connections, redis):  # noqa: F811
        executor_connections["a"].set("cfg", "old")

        done = client.run(self.SPEC, timeout=60)

        assert ([executor_connections[name].get("cfg") for name in "ab"], redis.dbsize()) == (["a", "b"], 0)
        client.rollback(done.id, wait=True, timeout=60)
        assert [executor_connections[name].get("cfg") for name in "ab"] == ["old", None]

    @pytest.mark.parametrize("executor_real_connections", [["b"]])
    def test_one_that_is_named_as_real_is_written_to(self, client, executor_connections, redis):  # noqa: F811
        client.run(self.SPEC, timeout=60)

        assert (executor_connections["a"].get("cfg"), redis.get("cfg")) == ("a", "b")


def test_each_run_of_a_step_is_undone_the_last_first(client):
    STORE["behaviour"] = broken
    failed = client.run(plan(stage("a", {"type": "count_up"}, {"type": "behave"})))
    client.retry(failed.id, wait=True)
    client.retry(failed.id, from_start=True, wait=True)
    assert (failed.failures[0].code, STORE["count"]) == ("NOT_READY", 3)

    undone = client.rollback(failed.id, wait=True)

    assert (undone.status, undone.not_undone, STORE["count"]) == ("ROLLED_BACK", 0, 0)


@pytest.mark.parametrize(
    ("behaviour", "code"),
    [
        (lambda _: object(), "BAD_OUTPUT"),
        (lambda context: context.state.update(at={1}) or Wait(1), "BAD_OUTPUT"),
        (lambda _: Wait(-1), "STEP_CRASHED"),
        (lambda context: context.tenant.region, "STEP_CRASHED"),
    ],
)
def test_what_a_step_does_wrong_fails_its_task(client, behaviour, code):
    STORE["behaviour"] = behaviour

    assert client.run(plan(preflight=[{"type": "behave"}]), timeout=60).failures[0].code == code


def test_its_validators_check_a_plan_unless_they_would_need_a_worker(client):
    with pytest.raises(InvalidPlan, match="`low` is above `high`"):
        client.validate(plan(stage("a", {"type": "behave", "low": 20})))
    with pytest.raises(InvalidPlan, match="did you mean 'high'"):
        client.validate(plan(stage("a", {"type": "behave", "hihg": "{{ secret('N') }}"})))

    assert (
        client.validate(plan(stage("a", {"type": "behave", "low": 20, "high": "{{ secret('N') }}"}))).warnings
        == []
    )


def test_run_refuses_a_step_that_its_worker_would_lack(redis_server):
    with Client() as client:
        with pytest.raises(BadInput, match="EXECUTOR_INCLUDE"):
            client.run(plan(stage("a", {"type": "behave"})))
        assert client.plans() == []


def test_a_step_that_could_not_work_is_refused_as_it_is_defined():
    class Lazy(Step):
        async def run(self, context):
            pass

    class Named(CountUp):
        id: str

    for name, cls, message in [
        ("lazy", Lazy, "plain methods"),
        ("named", Named, "the key `id`"),
        ("http", CountUp, "built-in"),
        ("behave", CountUp, "has that name already"),
        ("empty", Step, "`run` method"),
    ]:
        with pytest.raises(TypeError, match=message):
            step(name)(cls)


def test_an_installed_package_gives_its_steps_through_an_entry_point():
    Path("theirs-1.dist-info").mkdir()
    Path("theirs-1.dist-info/METADATA").write_text("Name: theirs\nVersion: 1\n")
    Path("theirs-1.dist-info/entry_points.txt").write_text("[executor.steps]\nany = theirs\n")
    Path("theirs.py").write_text(
        "from executor import *\n@step('theirs')\nclass It(Step):\n def run(s, c): ..."
    )

    assert b'"theirs"' in subprocess.check_output([sys.executable, "-m", "executor", "schema"])


@step("send_mail")
class SendMail(Step):
    def run(self, context):
        context.log("sending")
        context.log({"to": context.tenant.id})

    def undo(self, context):
        context.leave("the mail" + " (forced)" * context.force)


def test_a_step_can_log_and_leave_something(client):
    plan_id = client.run(plan(stage("a", {"type": "send_mail"})), timeout=30).id
    client.rollback(plan_id, force=True, wait=True, timeout=30)

    assert [entry.text for entry in client.logs(plan_id, tenant="t0")] == ["sending\n{'to': 't0'}\n"]
    assert client.tasks(plan_id)[0].not_undone == ["a: the mail (forced)"]
