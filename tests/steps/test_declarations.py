"""What a built-in step is like is declared in its own module, and the rest of Executor asks it."""

import ast
import re
from itertools import product
from pathlib import Path

import pytest

import executor
from executor.domain.spec import PlanDefinition
from executor.planfile.files.scalars import resolve_in_plan
from executor.steps.base import BaseStep
from executor.steps.built_in import BUILT_IN
from executor.steps.weight import weight_of

ROOT = Path(executor.__file__).parent.parent
# A schedule's task is checked by the rules of `celery_task`, and the client wires the steps' services.
MAY_IMPORT_A_STEP = ("executor/schedules/", "executor/client/")
STEP_MODULES = tuple(".".join(cls.__module__.split(".")[:3]) + "." for cls in BUILT_IN.values())
# Parsing every module would take seconds.
WORTH_PARSING = re.compile(rf"""["']({"|".join(BUILT_IN)})["']|executor\.steps""")


def is_type_name(node):
    return isinstance(node, ast.Constant) and node.value in BUILT_IN


def names_a_type(node):
    """`http` and `wait` are ordinary words too, so they count only beside a `type` or another type's name."""
    match node:
        case ast.Constant():
            return is_type_name(node) and "_" in node.value
        case ast.Compare() | ast.Match() if any(map(is_type_name, ast.walk(node))):
            tested = ast.unparse(node.subject if isinstance(node, ast.Match) else node)
            return "type" in tested and "scope['type']" not in tested  # The latter is ASGI's.
        case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items) | ast.Dict(keys=items):
            return sum(map(is_type_name, items)) > 1
    return False


def imports_a_step(node):
    return isinstance(node, ast.ImportFrom) and any(
        f"{node.module}.{alias.name}.".startswith(STEP_MODULES) for alias in node.names
    )


def offences_in(path, source):
    if not WORTH_PARSING.search(source):
        return []
    return [
        f"{path}:{node.lineno}"
        for node in ast.walk(ast.parse(source))
        if names_a_type(node) or (imports_a_step(node) and not path.startswith(MAY_IMPORT_A_STEP))
    ]


def test_no_module_outside_steps_names_a_built_in_type():
    files = (file for package in ("executor", "workers", "beat") for file in (ROOT / package).rglob("*.py"))
    paths = [file.relative_to(ROOT).as_posix() for file in files]
    outside = [path for path in paths if not path.startswith("executor/steps/")]

    assert "executor/cli/diff.py" in outside
    assert [line for path in outside for line in offences_in(path, (ROOT / path).read_text("utf-8"))] == []


@pytest.mark.parametrize(
    "source",
    [
        'kind = "redis_write"',
        'spec["type"] == "wait"',
        'change.type in ("http",)',
        'LIGHT = ("wait", "publish")',
        "from executor.steps.http import Http",
        "from executor.steps import ack",
    ],
)
def test_each_way_of_naming_a_type_is_found(source):
    assert offences_in("executor/cli/diff.py", source)


def test_types_that_share_a_field_name_agree_on_whether_it_is_json():
    """A file is parsed by field names alone, so one type's `json_fields` would round another's `1.10`."""
    for one, other in product(BUILT_IN.values(), repeat=2):
        own = {field.alias or name for name, field in other.model_fields.items()}
        for name in own & one.json_fields.keys():
            assert other.json_fields.get(name) == one.json_fields[name], (name, one, other)


def weight_with(step):
    return weight_of(PlanDefinition(name="p", version="1", stages=[{"name": "a", "steps": [step]}]))


@pytest.mark.parametrize(
    ("types", "weight"),
    [("wait http health_check publish", 2200), ("redis_write ack renew celery_task custom", 3200)],
)
def test_a_step_weighs_more_if_it_stores_data_or_has_an_id(types, weight):
    assert {weight_with({"type": name}) for name in types.split()} == {weight}
    assert {weight_with({"type": name, "id": "a"}) for name in types.split()} == {3200}


def test_a_new_type_is_weighed_and_parsed_as_it_declares(monkeypatch):
    path = ("stages", 0, "steps", 0, "bindings", 0)
    assert (weight_with({"type": "new"}), resolve_in_plan("1.10", path)) == (3200, "1.10")

    monkeypatch.setitem(
        BUILT_IN, "new", type("New", (BaseStep,), {"json_fields": {"bindings": 1}, "stores_data": False})
    )

    assert (weight_with({"type": "new"}), resolve_in_plan("1.10", path)) == (2200, 1.1)
