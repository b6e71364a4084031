import pytest

from executor.domain.superseding import (
    PlanIdentity,
    TenantChange,
    bars_forced_retry,
    bars_retry,
    bars_start,
    bars_undo,
    key_subject,
    other_subject,
)

KEY, OTHER_KEY = key_subject(None, "flags"), key_subject(None, "quotas")
FIELD, OTHER_FIELD = key_subject(None, "flags", "x"), key_subject(None, "flags", "y")
URL = other_subject("url", "http://shop/index")


def change(order, name=None, version="1", scope="default", acts_on=(), **moments):
    identity = PlanIdentity(name or f"plan-{order}", version, scope, order)
    return TenantChange(f"p{order}-0", identity, None if acts_on is None else frozenset(acts_on), **moments)


@pytest.mark.parametrize(
    ("older", "newer", "blocks_start", "blocks_undo_and_retry"),
    [
        ({"name": "n"}, {"name": "n", "version": "2"}, True, True),
        ({"name": "n", "scope": "a"}, {"name": "n", "version": "2", "scope": "b"}, True, True),
        ({"scope": "a"}, {"scope": "a"}, True, True),
        ({"acts_on": [KEY]}, {"acts_on": [KEY]}, True, True),
        ({"acts_on": [FIELD]}, {"acts_on": [FIELD]}, True, True),
        ({"acts_on": [FIELD]}, {"acts_on": [KEY]}, True, True),
        ({"acts_on": [KEY]}, {"acts_on": [FIELD]}, True, True),
        ({"acts_on": [KEY], "scope": "a"}, {"acts_on": [KEY], "scope": "b"}, True, True),
        ({"name": "n"}, {"name": "n"}, False, True),
        ({"acts_on": [URL]}, {"acts_on": [URL]}, False, True),
        ({"acts_on": [URL], "scope": "a"}, {"acts_on": [URL]}, False, True),
        # What a plan acted on is no longer known.
        ({"acts_on": [URL]}, {"acts_on": None}, False, True),
        ({"acts_on": [URL], "scope": "a"}, {"acts_on": [URL], "scope": "b"}, False, False),
        ({"name": "n", "scope": "a"}, {"name": "n", "scope": "b"}, False, False),
        ({"acts_on": [FIELD]}, {"acts_on": [OTHER_FIELD]}, False, False),
        ({"acts_on": [KEY]}, {"acts_on": [OTHER_KEY]}, False, False),
        ({"acts_on": [KEY]}, {"acts_on": [key_subject("cache", "flags")]}, False, False),
        ({}, {}, False, False),
    ],
)
def test_what_a_newer_plans_change_blocks(older, newer, blocks_start, blocks_undo_and_retry):
    own, other = change(1, **older, first=3, last=4), change(2, **newer, first=5, last=6)
    assert bars_start(other, own) is blocks_start
    assert bars_undo(other, own) is blocks_undo_and_retry
    assert bars_retry(other, own) is blocks_undo_and_retry


@pytest.mark.parametrize(
    ("order", "acted_at", "expected"),
    [
        # The Task's plan was submitted at 10. The Task acted at 20 and 40, and a retry was asked for at 50.
        (5, 15, ""),
        (5, 30, "undo"),
        (5, 45, "undo retry"),
        (5, 55, "undo retry"),
        (12, 15, "start retry"),
        (12, 30, "start undo retry"),
        (12, 45, "start undo retry"),
        (12, 55, "start undo retry forced_retry"),
    ],
)
def test_what_is_blocked_by_when_the_other_plan_was_submitted_and_acted(order, acted_at, expected):
    own = change(10, scope="a", first=20, last=40, reopened=50)
    other = change(order, scope="a", first=acted_at, last=acted_at)
    rules = {"start": bars_start, "undo": bars_undo, "retry": bars_retry, "forced_retry": bars_forced_retry}
    assert [name for name, bars in rules.items() if bars(other, own)] == expected.split()


def test_a_subject_does_not_show_its_name_which_may_contain_a_secret():
    assert "hunter2" not in key_subject("hunter2", "hunter2", "hunter2") + other_subject("url", "hunter2")
