"""Commands that start a worker of their own keep it until the plan's hooks have ended."""

import pytest

from tests.support.cli import executor, reported, saved
from tests.support.plans import plan, post, stage
from tests.support.target import Reply


@pytest.mark.parametrize("command", ["retry {} --tenant t1", "dlq redrive --plan {}"])
def test_a_command_that_mends_the_last_tenant_waits_for_after(target, command):
    after = [{"type": "wait", "duration": "1s"}, {"type": "http", "url": f"{target.url}/after"}]
    spec = plan(stage("a", post(target, "a")), tenants=2, after=after)
    target.on("/a/t1", Reply(400))
    executor("run", saved(spec), code=3)
    target.on("/a/t1", Reply(200))

    executor(*command.format(spec["name"]).split(), "--wait")

    assert reported("status", spec["name"])["status"] == "COMPLETED"
    assert target.paths("/after") == ["/after"]
