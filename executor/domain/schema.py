"""JSON Schemas that accept whatever their models accept."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue


class Accepting(GenerateJsonSchema):
    """Generates schemas that reject nothing that a model would accept.

    A validator that runs before a field's own type may take any input. So such a field is unconstrained,
    unless the validator declares its input type.
    """

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        return super().function_before_schema(schema) if self._is_described(schema) else {}

    def function_wrap_schema(self, schema: Any) -> JsonSchemaValue:
        return super().function_wrap_schema(schema) if self._is_described(schema) else {}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        return {}

    def _is_described(self, schema: Any) -> bool:
        inner = schema["schema"]
        while inner["type"].startswith("function-") and "schema" in inner:
            inner = inner["schema"]
        return "json_schema_input_schema" in schema or inner["type"] in ("model", "model-fields")


def json_schema(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema(schema_generator=Accepting)
    # For a model that refers to itself, pydantic gives only a reference. Add the definition beside it.
    if "$ref" not in schema:
        return schema
    name = schema["$ref"].rpartition("/")[2]
    return {**schema, **schema["$defs"][name]}
