"""What is wrong with a plan is found before anything is stored."""

import datetime

import pytest

from executor import Client
from executor.domain.source import Source
from executor.planfile.check import check
from executor.settings import Settings
from tests.support.plans import NOTHING, plan, stage

WRONG = """\
name: hello
maxConcurency: 3
priority: asap
tenants: [acme]
stages:
  - name: switch
    timeout: soon
    steps:
      - {type: redis_writ, key: k}
      - type: http
        url: "http://gateway/{{ tenant.unit }}"
        metod: POST
      - type: publish
        channel: {{ tenant.id }}
        message: "{{ steps.nope.body }}"
name: again
"""


def test_every_problem_is_listed_with_its_file_line_and_key(problems):
    assert problems(WRONG) == [
        "plan.yaml:1: version: is required",
        "plan.yaml:2: maxConcurency: unknown key; did you mean 'max_concurrency'?",
        "plan.yaml:3: priority: must be 'urgent', 'high', 'normal' or 'low'",
        "plan.yaml:7: stages[0].timeout: 'soon' is not a duration; give seconds, or 500ms, 30s, 10m, 2h, 7d",
        "plan.yaml:9: stages[0].steps[0].type: unknown step type 'redis_writ'; did you mean 'redis_write'?",
        "plan.yaml:11: stages[0].steps[1].url: tenant.unit is missing for acme (plan.yaml:4); known: id",
        "plan.yaml:12: stages[0].steps[1].metod: unknown key; did you mean 'method'?",
        "plan.yaml:14: stages[0].steps[2].channel: a value that starts with {{ needs quotes, "
        'as in "{{ tenant.id }}"',
        "plan.yaml:14: stages[0].steps[2].channel: must be text",
        "plan.yaml:15: stages[0].steps[2].message: no earlier step has the id 'nope'; known: none",
        "plan.yaml:16: name: this key is given twice",
    ]


CALL = {"type": "http", "url": "http://x"}
CHECK = {**CALL, "type": "health_check"}


def write(**keys):
    return stage("only", {"type": "redis_write", "key": "k", "value": "v", **keys})


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (plan(max_concurrency=0), "max_concurrency: must be greater than or equal to 1"),
        (plan(max_concurrency=True), "max_concurrency: must be a number"),
        (plan(max_concurrency=1, maxConcurrency=2), "maxConcurrency: this key is given twice"),
        (plan(rate=20), "rate: must be like 20/s, 100/m, 5/h or 1/30s"),
        (plan(on_failure="undo"), "on_failure: must be 'keep', 'rollback' or 'rollback_all'"),
        (plan(max_failures="101%"), "max_failures: must be a whole number, or a percentage up to 100%"),
        (plan(max_failures=0.02), "max_failures: must be a whole number"),
        (plan(waves=[{"name": "a", "size": "0%"}]), "waves[0].size: must be more than 0"),
        (plan(waves=[{"name": "a", "size": 1}] * 2), "waves[1].name: another wave is named 'a'"),
        (plan(waves=[{"name": "a"}, {"name": "b"}]), "waves[1]: wave a has neither `size` nor `where`"),
        (plan(waves=[{"name": "a", "where": {"idd": "t0"}}]), "no tenant has this field; did you mean 'id'?"),
        (plan(preflight=[{**CALL, "json": {}}]), "preflight[0]: a preflight only reads, and POST http://x"),
        (plan(preflight=["check"]), "preflight[0]: must be a map"),
        (plan(after_rollback=[CHECK]), "after_rollback[0].expect: a check in a rollback must give its own"),
        (plan(stage("a", rollback=[CHECK])), "stages[0].rollback[0].expect: a check in a rollback"),
        (plan(stage("a", rollback=[{**CALL, "url": "{{ tenant.url }}"}])), "tenant.url is missing for t0"),
        (plan(stage("a", rollback=[CALL], irreversible=True)), "`rollback` or `irreversible`, not both"),
        (plan(name="two\nlines"), "name: must be one line of printable text"),
        (plan(vars={"day": datetime.date.min}), "vars.day: a date cannot be stored as JSON"),
        (plan(stage("a"), stage("a")), "stages[1].name: another stage is named 'a'"),
        (plan(stage("a", {**NOTHING, "id": "x"}, {**NOTHING, "id": "x"})), "another step has the id 'x'"),
        (plan(stage("a", {"type": "wait", "duration": "2h"})), "does not fit in its time-out of 1h"),
        (plan(stage("a", when="{{ tenant.id }}")), "`when` gave 't0'"),
        (plan(stage("a", {"type": "http", "url": "gateway/x"})), "must be an http:// or https:// URL"),
        (plan(stage("a", {"type": "health_check"})), "give one of `url`, `urls` and `service`"),
        (plan(write(key="executor:lock:{{ tenant.id }}")), "is among Executor's own keys"),
        (plan(write(op="zadd")), "op zadd needs `score`"),
        (plan(write(value="{{ tenant.id ")), "bad template"),
        (plan(write(value="{{ tenant.id | uper }}")), "bad template: No filter named 'uper'"),
        (plan(write(value="{{ tennant.id }}")), "unknown name 'tennant'; did you mean 'tenant'?"),
        (plan(write(value="{{ vars.unt }}"), vars={"unit": 1}), "there is no vars.unt; did you mean 'unit'?"),
    ],
)
def test_one_fault_gives_one_problem(problems, spec, message):
    (problem,) = problems(spec)

    assert message in problem


def test_a_field_is_needed_only_by_the_tenants_that_would_use_it(problems):
    tenants = [{"id": "a", "db": "1"}, *"bcdef"]
    uses_db = write(value="{{ tenant.db }}")

    assert "tenant.db is missing for b, c, d and 2 more" in problems(plan(uses_db, tenants=tenants))[0]
    for coping in (
        {**uses_db, "when": "{{ tenant.db is defined }}"},
        write(value="{{ tenant.db | default(0) }}"),
    ):
        assert len(Client().validate(plan(coping, tenants=tenants)).tenants) == 6


def test_a_misspelt_override_is_refused(problems):
    assert problems(plan(vars={"unit": "blue"}), vars={"unt": "green"}) == [
        "vars: the plan has no variable 'unt'; did you mean 'unit'?"
    ]


@pytest.mark.parametrize(
    ("declared", "typed", "value"),
    [
        (True, "false", False),
        (False, "Yes", True),
        (5, "7", 7),
        (5, "1.10", "1.10"),
        ("a", "7", "7"),
        ([], "[1]", [1]),
    ],
)
def test_an_override_takes_the_type_of_what_it_replaces(declared, typed, value):
    checked = check(Source(plan(vars={"it": declared})), {"it": typed}, Settings(), dict)

    assert repr(checked.definition.vars["it"]) == repr(value)


def test_an_override_that_cannot_take_it_is_refused(problems):
    assert "must be true or false" in problems(plan(vars={"dry_run": True}), vars={"dry_run": "flase"})[0]
    assert "must be a JSON map" in problems(plan(vars={"limits": {}}), vars={"limits": "5"})[0]


@pytest.mark.parametrize(
    ("keys", "shared"),
    [
        ({"key": "cfg"}, True),
        ({"key": "cfg:{{ tenant.unit }}"}, True),
        ({"key": "cfg", "op": "sadd"}, True),
        ({"key": "cfg:{{ tenant.id }}"}, False),
        ({"key": "cfg:{{ tenant.unit }}:{{ tenant.slot }}"}, False),
        ({"key": "cfg", "field": "{{ tenant.id }}"}, False),
        ({"key": "cfg", "op": "sadd", "value": "{{ tenant.id }}"}, False),
        ({"key": "cfg", "op": "lpush"}, False),
    ],
)
def test_a_value_that_several_tenants_write_is_warned_of(keys, shared):
    tenants = [{"id": f"t{slot}", "unit": "eu", "slot": slot} for slot in range(2)]
    checked = Client().validate(
        plan(stage("a", {"type": "redis_write", "value": 1, **keys}), tenants=tenants)
    )
    assert ["may undo it for all" in warning for warning in checked.warnings] == [True] * shared
