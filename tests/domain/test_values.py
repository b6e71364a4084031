import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from executor.domain import limits
from executor.domain.values import format_duration, parse_duration, snake_case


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
