"""Completes FastAPI's OpenAPI document with the errors, and the bodies that routes parse themselves."""

import json
from collections.abc import Callable
from itertools import chain
from typing import Any

from pydantic import BaseModel

from executor.api.problems import MEDIA_TYPE, Problem
from executor.domain.schedule.spec import IDENTITY, ScheduleSpec
from executor.domain.schema import json_schema
from executor.planfile.schema import Schema, plan_schema
from executor.settings import Settings

_ERRORS = {
    "4XX": "400, 408, 413 or 422: the request is malformed, too slow, too large or invalid. "
    "401: no valid token. 403: the token does not allow this. "
    "404: not found, or outside the token's limits. "
    "409: a conflict, or the status does not allow the action. "
    "429: back-pressure or a busy server; see `Retry-After`.",
    "503": "Redis cannot be reached. An action may still have been stored.",
}
_models: dict[str, type[BaseModel]] = {}


def request_body(body: type[BaseModel] | str, *, required: bool = False) -> Schema:
    """Returns a route's `openapi_extra`. `body` is a model, or the name of one of `_file_schemas`."""
    if not isinstance(body, str):
        _models[body.__name__], body = body, body.__name__
    content = {"application/json": {"schema": _reference(body)}}
    return {"requestBody": {"required": required, "content": content}}


def document(by_fastapi: Callable[[], Schema], settings: Settings) -> Schema:
    whole = by_fastapi()
    schemas = whole["components"]["schemas"]
    own = {name: json_schema(model) for name, model in _models.items()} | _file_schemas(settings)
    for name, schema in {**own, "Problem": Problem.model_json_schema(mode="serialization")}.items():
        schemas |= _as_components(name, schema)
    for name in ("HTTPValidationError", "ValidationError"):
        schemas.pop(name, None)
    for operation in chain.from_iterable(path.values() for path in whole["paths"].values()):
        operation["responses"].pop("422", None)
        for status, description in _ERRORS.items():
            content = {MEDIA_TYPE: {"schema": _reference("Problem")}}
            operation["responses"][status] = {"description": description, "content": content}
    return whole


def _file_schemas(settings: Settings) -> dict[str, Schema]:
    """Returns the schemas of plans and schedules as the API takes them: without references to files."""
    plan, schedule, changes = plan_schema(settings), json_schema(ScheduleSpec), json_schema(ScheduleSpec)
    del plan["$schema"], changes["required"]
    plan["properties"]["tenants"]["anyOf"].remove({"type": "string"})
    schedule["properties"] |= {"plan": _reference("Plan"), "enabled": {"type": "boolean"}}
    kept = {key: field for key, field in changes["properties"].items() if key not in IDENTITY}
    changes["properties"] = {**kept, "enabled": {"type": "boolean"}}
    one_or_more = {"anyOf": [_reference("Schedule"), {"type": "array", "items": _reference("Schedule")}]}
    return {"Plan": plan, "Schedule": schedule, "ScheduleChanges": changes, "Schedules": one_or_more}


def _as_components(name: str, schema: Schema) -> dict[str, Any]:
    """Returns the schema and each of its `$defs` as components, with `name` as their prefix."""
    moved = json.loads(json.dumps(schema).replace("#/$defs/", f"#/components/schemas/{name}."))
    return {f"{name}.{part}": definition for part, definition in moved.pop("$defs", {}).items()} | {
        name: moved
    }


def _reference(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}
