import pytest

from executor.domain.quota import Memory, Quota, ceilings
from executor.steps.weight import plan_bytes
from tests.support.domain import definition


def ceilings_of(*quotas, tenants=10, submitter="ci", priority="normal", memory=None):
    plan = definition(priority=priority)
    found = ceilings(
        plan, tenants, plan_bytes(plan, tenants, 0), submitter, [Quota(**quota) for quota in quotas], memory
    )
    return {ceiling.code: ceiling for ceiling in found}


@pytest.mark.parametrize(
    ("quotas", "expected"),
    [
        ([], {}),
        ([{}], {}),
        ([{"tasks": 100}], {"QUOTA": 100}),
        ([{"tasks": 100}, {"tasks": 50}, {}], {"QUOTA": 50}),
        ([{"tasks": 100, "per_submitter": 20}], {"QUOTA": 100, "SUBMITTER_QUOTA": 20}),
        ([{"per_submitter": 20, "submitters": {"ci": 70}}], {"SUBMITTER_QUOTA": 70}),
        ([{"per_submitter": 20, "submitters": {"CI": 70}}], {"SUBMITTER_QUOTA": 70}),
        ([{"per_submitter": 20, "submitters": {"ann": 70}}], {"SUBMITTER_QUOTA": 20}),
        ([{"submitters": {"ci": 70}}, {"per_submitter": 20}], {"SUBMITTER_QUOTA": 20}),
    ],
)
def test_the_strictest_quota_applies(quotas, expected):
    assert {code: ceiling.most for code, ceiling in ceilings_of(*quotas).items()} == expected


@pytest.mark.parametrize(
    ("priority", "of_quota", "of_memory"),
    [("low", 80, 700), ("normal", 100, 800), ("high", 100, 850), ("urgent", 100, 900)],
)
def test_how_much_each_priority_may_fill(priority, of_quota, of_memory):
    found = ceilings_of({"tasks": 100}, priority=priority, memory=Memory(used=0, limit=1000))
    assert (found["QUOTA"].most, found["MEMORY"].most) == (of_quota, of_memory)


@pytest.mark.parametrize(
    ("tenants", "room", "never_fits"), [(30, 70, False), (100, 0, False), (101, -1, True)]
)
def test_a_plan_fits_beside_so_many_unfinished_tasks(tenants, room, never_fits):
    ceiling = ceilings_of({"tasks": 100}, tenants=tenants)["QUOTA"]
    assert (ceiling.room, ceiling.never_fits) == (room, never_fits)


def test_a_plan_needs_the_memory_to_finish_beside_what_is_in_use():
    ceiling = ceilings_of(tenants=10, memory=Memory(used=100_000, limit=1_000_000))["MEMORY"]
    # A Task takes 2,400 bytes, its one stage 900, and its one step, which keeps nothing, 500.
    assert ceiling.adds == 38_000
    assert ceiling.room == 662_000
