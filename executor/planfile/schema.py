"""Builds the JSON Schema of a plan file, for editors. `validate` checks more than a schema can."""

import re
from typing import Any

from pydantic import BaseModel
from pydantic.alias_generators import to_camel
from pydantic.json_schema import models_json_schema

from executor.domain.hook import STEP_HOOKS
from executor.domain.schema import Accepting
from executor.domain.spec import PlanSpec
from executor.planfile.tenants.database import TenantQuery
from executor.planfile.tenants.file import TenantFile
from executor.planfile.tenants.url import TenantList
from executor.settings import Settings
from executor.steps.built_in import BUILT_IN
from executor.steps.custom.registry import custom_types

Schema = dict[str, Any]

_TEMPLATE: Schema = {"type": "string", "pattern": r"\{[{%]"}
_STEP_LISTS = ("steps", "rollback", "preflight", "after_rollback")


def plan_schema(settings: Settings) -> Schema:
    steps: dict[str, type[BaseModel]] = {
        **BUILT_IN,
        **{name: custom.own for name, custom in custom_types(settings.include).items()},
    }
    models: list[type[BaseModel]] = [PlanSpec, TenantFile, TenantList, TenantQuery, *steps.values()]
    found, whole = models_json_schema([(model, "validation") for model in models], schema_generator=Accepting)
    refs, definitions = {model: ref for (model, _), ref in found.items()}, whole["$defs"]
    plan = definitions.pop("PlanSpec")
    plan["properties"]["tenants"] = {
        "anyOf": [
            {"type": "array"},
            {"type": "string"},
            refs[TenantFile],
            refs[TenantList],
            refs[TenantQuery],
        ]
    }
    common = {"id": {"type": ["string", "integer"]}, "sensitive": {"type": "boolean"}}
    for name, model in steps.items():
        definitions[refs[model]["$ref"].rpartition("/")[2]].setdefault("properties", {}).update(
            common, type={"type": "string", "default": name}
        )
    for definition in (plan, definitions["StageSpec"], definitions["HookSpec"]):
        for key in definition["properties"].keys() & _STEP_LISTS:
            definition["properties"][key]["items"] = {"$ref": "#/$defs/AnyStep"}
    for hook in STEP_HOOKS:
        listed = next(form for form in plan["properties"][hook]["anyOf"] if form.get("type") == "array")
        listed["items"] = {"$ref": "#/$defs/AnyStep"}
    plain = ("StageSpec", "HookSpec", "WaveSpec", "RetryPolicy")
    definitions = {
        name: _as_written(schema, templated=name not in plain) for name, schema in definitions.items()
    }
    definitions["AnyStep"] = {
        "type": "object",
        "required": ["type"],
        # Any name is allowed, because the workers may have step types that this process does not know.
        "properties": {"type": {"anyOf": [{"enum": list(steps)}, {"type": "string"}]}},
        "allOf": [
            {"if": {"properties": {"type": {"const": name}}, "required": ["type"]}, "then": refs[model]}
            for name, model in steps.items()
        ],
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **_as_written(plan, templated=False),
        "title": "An Executor plan",
        "description": "A change, and the tenants that get it.",
        "$defs": definitions,
    }


def _as_written(definition: Schema, *, templated: bool) -> Schema:
    """Widens a model's schema to what a plan may contain: camelCase keys, choices in any case, templates.

    The other spellings are given as patterns, so an editor accepts them but suggests only the usual one.
    """
    if all(isinstance(choice, str) for choice in definition.get("enum", [None])):
        return {
            "anyOf": [definition, {"type": "string", "pattern": "|".join(map(_any_case, definition["enum"]))}]
        }
    if "properties" not in definition:
        return definition
    fields = {
        name: {"anyOf": [field, _TEMPLATE]} if templated else field
        for name, field in definition["properties"].items()
    }
    camel = {f"^{to_camel(name)}$": field for name, field in fields.items() if "_" in name}
    required = [name for name in definition.get("required", ()) if "_" not in name]
    return {
        **definition,
        "properties": fields,
        "patternProperties": camel,
        "required": required,
        "additionalProperties": False,
    }


def _any_case(word: str) -> str:
    return (
        "^"
        + "".join(
            f"[{letter.lower()}{letter.upper()}]" if letter.isalpha() else f"{re.escape(letter)}?"
            for letter in word
        )
        + "$"
    )
