import pytest

from executor.domain.expectation import mismatches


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
