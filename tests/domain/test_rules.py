import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from executor import PlanStatus, Refused, TaskStatus
from executor.domain import limits
from executor.domain.expectation import mismatches
from executor.domain.spec import RetryPolicy
from executor.domain.states import PLAN_TRANSITIONS, TASK_TRANSITIONS, move_plan, move_task
from executor.domain.values import format_duration, parse_duration, snake_case


@pytest.mark.parametrize(
    ("states", "table"), [(PlanStatus, PLAN_TRANSITIONS), (TaskStatus, TASK_TRANSITIONS)]
)
def test_every_state_can_be_reached_and_can_come_to_an_end(states, table):
    def reach(state):
        found = {state}
        for _ in states:
            found |= {target for it in found for target in table[it]}
        return found

    assert reach(states.CREATED) == set(states)
    assert all(any(it.ended for it in reach(state)) for state in states)


def test_a_move_that_is_not_in_the_table_is_refused():
    with pytest.raises(Refused, match="ROLLING_BACK, so it cannot become RUNNING"):
        move_plan(PlanStatus.ROLLING_BACK, PlanStatus.RUNNING)
    with pytest.raises(Refused, match="PENDING, so it cannot become COMPLETED"):
        move_task(TaskStatus.PENDING, TaskStatus.COMPLETED)


@pytest.mark.parametrize(
    ("written", "seconds"),
    [(90, 90), ("1.5", 1.5), ("500ms", 0.5), ("30 S", 30), ("10m", 600), ("1h30m", 5400), ("7d", 604_800)],
)
def test_durations(written, seconds):
    assert parse_duration(written) == seconds == parse_duration(format_duration(seconds))


@given(st.floats(0, limits.DURATION_SECONDS))
@settings(derandomize=True, database=None, deadline=None)
def test_any_duration_reads_back_as_it_was_stored(seconds):
    assert parse_duration(seconds) == seconds


@pytest.mark.parametrize("written", ["", "-1", "soon", "1w", "nan", True, None, "366d"])
def test_what_is_not_a_duration(written):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(written)


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("maxConcurrency", "max_concurrency"),
        (" Base URL ", "base_url"),
        ("tenantID", "tenant_id"),
        ("Größe", "größe"),
    ],
)
def test_snake_case(written, name):
    assert snake_case(written) == name


def test_back_off_doubles_to_its_cap_and_jitter_takes_off_up_to_a_quarter():
    assert [RetryPolicy().backoff(retries, 0) for retries in (0, 1, 2, 5, 10**6)] == [1, 2, 4, 30, 30]
    assert RetryPolicy().backoff(2, 1) == 3
    assert RetryPolicy(delay="5m").backoff(0, 0) == 300


@pytest.mark.parametrize(
    ("found", "expected", "same"),
    [
        (42, "42", True),
        (1, 1.0, True),
        (True, "true", True),
        ({"a": [1]}, {"a": ["1"]}, True),
        ("1.1", "1.10", False),
        (True, 1, False),
        (None, "null", False),
        ([1], [1, 2], False),
    ],
)
def test_what_an_expectation_takes_for_the_same(found, expected, same):
    assert (mismatches({"a.b": expected}, {"a": {"b": found}}) == []) is same
