"""Runs the examples of the page on windows and freezes."""

import yaml

from tests.support.cli import typed
from tests.support.clock import at
from tests.support.docs import blocks

PAGE = "docs/reference/windows.md"


def test_each_tenant_of_the_example_is_changed_in_its_own_night(bench, clock, redis):
    (example,) = blocks(PAGE, "yaml")
    bench.ended(yaml.safe_load(example))
    changed = []

    for hour in (-1, 1, 8):
        clock.set(at(hour, day=1))
        bench.wake()
        bench.drain()
        changed.append(redis.mget("index:acme", "index:globex"))

    assert changed == [[None, None], ["7", None], ["7", "7"]]


def test_the_commands_of_the_example_leave_the_sale(bench):
    (example,) = blocks(PAGE, "sh")
    for line in example.splitlines():
        typed(line.removeprefix("executor "))

    assert [freeze.name for freeze in bench.client.freezes.list()] == ["sale"]
