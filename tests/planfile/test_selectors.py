"""`only`, `exclude` and `where`, which need no Redis."""

import json
from pathlib import Path

import pytest

from executor import BadInput, Client, PlanSpec
from executor.planfile.selectors import parse_selectors
from tests.planfile.test_schema import flaws
from tests.support.plan_files import STAGES
from tests.support.plans import plan, stage

HEAD = "name: it\nversion: 2\n" + STAGES
FLEET = [
    {"id": "acme", "region": "eu", "tags": ["big", "old"], "active": True, "labels": {"ring": "canary"}},
    {"id": "globex", "region": "EU", "tags": ["big"], "active": False, "seats": 5},
    {"id": "initech", "region": "us", "active": True},
    {"id": "Hooli, Inc", "region": "us"},
    {"id": "café", "region": "ap"},
]


def selected(spec, only=None, exclude=None, where=None):
    """Returns the ids that are left by these command-line options."""
    view = Client().validate(spec, **parse_selectors(only, exclude, where, False))
    return [tenant["id"] for tenant in view.tenants]


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ({"only": ["initech, acme"]}, ["acme", "initech"]),
        ({"only": ["acme\nglobex", '"Hooli, Inc",cafe\u0301']}, ["acme", "globex", "Hooli, Inc", "café"]),
        ({"where": ["Region=eu"], "exclude": ["acme,initech"]}, ["globex"]),
        ({"where": ["tags=big", "tags=old"]}, ["acme"]),
        ({"where": ["labels.ring=Canary"]}, ["acme"]),
        ({"where": ["active=false", "seats=5"]}, ["globex"]),
        ({"where": ["active="]}, ["Hooli, Inc", "café"]),
    ],
)
def test_options_narrow_the_list_and_keep_its_order(options, ids):
    assert selected(plan(tenants=FLEET), **options) == ids


def test_ids_stay_as_typed_and_a_tables_booleans_match(read):
    table = "id,active\n007,t\n7,t\n1.10,TRUE\nTRUE,yes\nNO,f\n"
    keys = "tenants: t.csv\nonly: [007, 1.10, TRUE, NO]\nwhere: {active: true}\n"

    view = read(HEAD + keys, files={"t.csv": table})

    assert [tenant["id"] for tenant in view.tenants] == ["007", "1.10", "TRUE"]
    assert view.selection.text == "3 of 5 tenants selected"
    assert selected("plan.yaml", only=["007"], where=["active=true"]) == ["007"]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"exclude": "initec"}, "exclude: no tenant has the id 'initec'; did you mean 'initech'?"),
        ({"only": "ACME"}, "only: no tenant has the id 'ACME'; did you mean 'acme'?"),
        ({"only": "acme,globex"}, "only: no tenant has the id 'acme,globex'; give several ids as a list"),
        ({"only": "Hooli"}, "only: no tenant has the id 'Hooli'; did you mean 'Hooli, Inc'? In a list with"),
        ({"where": {"regoin": "eu"}}, "where.regoin: no tenant has this field; did you mean 'region'?"),
        ({"where": {"region": ["eu", "uss"]}}, "where.region: no tenant has the value 'uss'; did you mean"),
        ({"where": {"region": "uss"}, "behind": True}, "where.region: no tenant has the value 'uss'"),
        ({"where": {"region": "ap"}, "only": "acme"}, "no tenant is selected"),
    ],
)
def test_what_matches_nothing_is_an_error(problems, options, problem):
    [found] = problems(plan(tenants=FLEET), **options)

    assert found.startswith(problem)


def test_a_near_miss_is_found_anywhere_in_a_long_list(problems):
    spec = plan(tenants=[*(f"a{number}" for number in range(2000)), "zebra-eu"])

    assert problems(spec, only="zebar-eu")[0].endswith("did you mean 'zebra-eu'?")


@pytest.mark.parametrize(
    "options", [{"only": [""]}, {"exclude": [","]}, {"only": ['"a']}, {"where": ["eu"]}, {"where": ["a!=b"]}]
)
def test_an_empty_or_unreadable_option_never_means_everyone(options):
    with pytest.raises(BadInput, match=f"^{next(iter(options))}: "):
        selected(plan(), **options)


def test_an_empty_only_never_means_everyone(problems):
    assert problems(HEAD + "tenants: [a]\nonly:\n") == ["plan.yaml:5: only[0]: must not be empty"]
    with pytest.raises(BadInput, match="only: must not be empty"):
        Client().validate(plan(), only=set())


def test_an_option_never_widens_the_plans_own_selection(problems):
    spec = PlanSpec(**plan(tenants=FLEET, exclude=["acme"], where={"region": ["eu", "us"]})).model_dump()

    assert selected(spec, exclude=["initech"]) == ["globex", "Hooli, Inc"]
    assert selected(spec, where=["region=eu"]) == ["globex"]
    assert problems(spec, only=["acme", "globex"]) == [
        "only: the plan's `exclude` leaves out 'acme'; edit the plan"
    ]


def test_the_plans_exclude_holds_for_another_list_which_need_not_have_its_ids():
    spec = plan(tenants=FLEET, exclude=["acme", "initech"])
    Path("other.txt").write_text("acme\nnew\n")
    tasks = [{"id": f"p-{at}", "plan_id": "p", "tenant": id} for at, id in enumerate(["acme", "globex"])]
    Path("tasks.json").write_text(json.dumps(tasks))

    other, failed = (Client().validate(spec, tenants=file) for file in ("other.txt", "tasks.json"))

    assert (other.tenants, failed.tenants, failed.warnings) == ([{"id": "new"}], [FLEET[1]], [])
    assert other.warnings[0].startswith("exclude: no tenant has the id 'initech'")


def test_only_the_selected_tenants_need_the_templates_fields():
    write = {"type": "redis_write", "key": "{{ tenant.id }}", "value": "{{ tenant.seats }}"}

    assert selected(plan(stage("a", write), tenants=FLEET), only=["globex"]) == ["globex"]


def test_waves_are_dealt_from_the_selection_with_a_warning_of_what_that_changes():
    by_field = plan(tenants=FLEET, waves=[{"name": "canary", "where": {"labels.ring": "canary"}}])
    by_size = plan(tenants=FLEET, waves=[{"name": "canary", "size": 2}, {"name": "all", "approve": True}])

    empty, moved = (Client().validate(spec, only=["globex", "initech"]) for spec in (by_field, by_size))

    assert (empty.waves, moved.waves) == ({"canary": 0, "rest": 2}, {"canary": 2})
    assert empty.warnings == ["wave canary takes no tenant, so the next one waits for `approve`"]
    assert moved.warnings[0].endswith("1 tenant will start before wave all and without its approval")


def test_the_schema_has_the_selectors():
    keys = {"only": ["a", 7], "exclude": "b", "where": {"x": [1]}, "behind": True, "requires": {"db": 41}}

    assert flaws(plan(**keys)) == []
    assert sorted(flaws(plan(only={}, behind=[]))) == ["$.behind", "$.only"]


def test_a_plan_cannot_require_only_its_own_version(problems):
    [problem] = problems(plan(name="db", requires={"db": 2}))

    assert problem.startswith("requires.db: is this plan's own version")
    assert Client().validate(plan(name="db", requires={"db": [1, 2]})).version == "2"
