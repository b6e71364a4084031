"""The checker judges `sql` and `command` steps by what their targets recorded."""

from types import SimpleNamespace

import pytest

from chaos.checker.migrations import check_migrations
from chaos.checker.verdict import Rule, Verdict
from chaos.evidence import Effect
from executor import PlanStatus, TaskStatus

DONE = {"insert": "up", "index": "up", "script": "begin-up up"}
UNDONE = {"insert": "up down", "index": "", "script": "begin-up up begin-down down"}


def broken(status, logs, not_undone=()):
    task = SimpleNamespace(plan_id="p", tenant="t", status=TaskStatus(status), not_undone=not_undone)
    view, replay = SimpleNamespace(status=PlanStatus.COMPLETED), SimpleNamespace(consistent=True)
    effects = [Effect("p", "t", stage, what) for stage, log in logs.items() for what in log.split()]
    plan = SimpleNamespace(view=view, replay=replay, tasks=[task], events=[])
    check_migrations(SimpleNamespace(migrations=[plan], effects=effects), verdict := Verdict())
    return verdict.broken


def test_true_statuses_pass():
    assert broken("COMPLETED", DONE) == broken("ROLLED_BACK", UNDONE) == set()
    assert broken("ROLLED_BACK", UNDONE | {"script": "begin-up"}, ["script: it was interrupted"]) == set()


@pytest.mark.parametrize(
    ("status", "logs", "rule"),
    [
        ("COMPLETED", DONE | {"insert": "up up"}, Rule.REPEAT),
        ("COMPLETED", DONE | {"insert": ""}, Rule.COMPLETED),
        ("COMPLETED", DONE | {"index": "invalid"}, Rule.COMPLETED),
        ("COMPLETED", DONE | {"script": "begin-up begin-up up"}, Rule.REPEAT),
        ("COMPLETED", DONE | {"script": "overlap begin-up up"}, Rule.TENANT),
        ("ROLLED_BACK", UNDONE | {"insert": "down"}, Rule.REPEAT),
        ("ROLLED_BACK", UNDONE | {"insert": "up down up"}, Rule.UNLISTED),
        ("ROLLED_BACK", UNDONE | {"index": "invalid"}, Rule.UNLISTED),
        ("ROLLED_BACK", UNDONE | {"script": "begin-up begin-down down"}, Rule.ROLLBACK),
    ],
)
def test_each_fault_breaks_its_rule(status, logs, rule):
    assert broken(status, logs) == {rule}
