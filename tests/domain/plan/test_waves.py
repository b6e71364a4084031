import pytest

from executor.domain.plan.waves import deal
from executor.domain.spec import PlanDefinition

TENANTS = [
    {"id": "a", "unit": "blue", "beta": "t", "labels": {"ring": 1}, "tags": ["x", "y"]},
    {"id": "b", "unit": "Green", "beta": "FALSE", "labels": {"ring": 0}, "tags": ["y"]},
    {"id": "c", "unit": "blue", "beta": True, "labels": {"ring": "0"}, "tags": []},
    {"id": "d", "unit": "green", "beta": "no", "base_url": "here"},
    {"id": "e", "unit": ""},
]


def definition(waves, version="1"):
    stages = [{"name": "only", "steps": [{"type": "wait", "duration": 0}]}]
    return PlanDefinition(name="plan", version=version, stages=stages, waves=waves)


def test_a_shuffled_wave_takes_a_sample_that_only_the_version_changes():
    tenants = [{"id": f"t{number:03}", "unit": number % 2} for number in range(400)]

    def order(version, listed=tenants):
        waves = [{"name": "canary", "size": 40, "shuffle": True, "where": {"unit": 1}}]
        return [tenant["id"] for tenant in deal(definition(waves, version), listed)[1]]

    canary, rest = order("1")[:40], order("1")[40:]
    assert all(int(id[1:]) % 2 for id in canary)
    assert {id[1] for id in canary} == set("0123")
    assert rest == sorted({tenant["id"] for tenant in tenants} - set(canary))
    assert order("1", tenants[::-1])[:40] == canary != order("2")[:40]


def dealt(*waves):
    specs = [{"name": f"w{number}", **keys} for number, keys in enumerate(waves, 1)]
    waves, tenants = deal(definition(specs), TENANTS)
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
