import pytest

from executor.domain.plan.waves import deal
from executor.domain.spec import WaveSpec

TENANTS = [
    {"id": "a", "unit": "blue", "beta": "t", "labels": {"ring": 1}, "tags": ["x", "y"]},
    {"id": "b", "unit": "Green", "beta": "FALSE", "labels": {"ring": 0}, "tags": ["y"]},
    {"id": "c", "unit": "blue", "beta": True, "labels": {"ring": "0"}, "tags": []},
    {"id": "d", "unit": "green", "beta": "no", "base_url": "here"},
    {"id": "e", "unit": ""},
]


def dealt(*waves):
    specs = [WaveSpec.model_validate({"name": f"w{number}", **keys}) for number, keys in enumerate(waves, 1)]
    waves, tenants = deal(specs, TENANTS)
    ids = "".join(tenant["id"] for tenant in tenants)
    return [(wave.name, ids[wave.start : wave.stop]) for wave in waves]


@pytest.mark.parametrize(
    ("waves", "expected"),
    [
        ([], [(None, "abcde")]),
        ([{}], [("w1", "abcde")]),
        ([{"size": 2}], [("w1", "ab"), ("rest", "cde")]),
        ([{"size": 1}, {"size": 3}], [("w1", "a"), ("w2", "bcd"), ("rest", "e")]),
        ([{"size": "1%"}, {}], [("w1", "a"), ("w2", "bcde")]),
        ([{"size": "40%"}, {"size": "40%"}], [("w1", "ab"), ("w2", "cd"), ("rest", "e")]),
        ([{"size": 9}, {"size": 1}], [("w1", "abcde")]),
        ([{"size": 4, "name": "rest"}], [("rest", "abcd"), ("rest-2", "e")]),
        ([{"size": 1, "where": {"unit": "green"}}], [("w1", "b"), ("rest", "acde")]),
        ([{"size": 1}, {"where": {"unit": "blue"}}], [("w1", "a"), ("w2", "c"), ("rest", "bde")]),
    ],
)
def test_each_wave_takes_from_the_tenants_that_are_left_in_file_order(waves, expected):
    assert dealt(*waves) == expected


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"unit": "GREEN"}, "bd"),
        ({"unit": ["green", "blue"]}, "abcd"),
        ({"unit": "blue", "tags": "y"}, "a"),
        ({"tags": "y"}, "ab"),
        ({"labels.ring": 0}, "bc"),
        ({"baseUrl": "here"}, "d"),
        ({"beta": True}, "ac"),
        ({"beta": False}, "bd"),
        ({"unit": None}, "e"),
        ({"unit": "red"}, ""),
    ],
)
def test_which_tenants_a_where_selects(where, expected):
    assert dealt({"where": where})[0] == ("w1", expected)
