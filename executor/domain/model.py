"""The base model of everything that people write in a plan, and the wording of its errors."""

from functools import lru_cache
from typing import Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ModelWrapValidatorHandler, ValidationError, model_validator
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from executor.domain.errors import BadInput
from executor.domain.values import nearest, snake_case

# The path of the key that is wrong, and a message.
Flaw = tuple[tuple[str | int, ...], str]


class Model(BaseModel):
    """Accepts keys in camelCase too. An unknown or repeated key is reported with all the other errors."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    # Keys that may appear next to this model's in a file, and that other code reads.
    other_keys: ClassVar[frozenset[str]] = frozenset()

    @model_validator(mode="wrap")
    @classmethod
    def _read_keys(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not cls.__pydantic_complete__:
            # A DeferredModel inside another is read without being built, but pydantic 2.12 cannot dump it so.
            cls.model_rebuild()
        if not isinstance(data, dict):
            return validate(data)
        known = _keys_of(cls)
        fields: dict[str, Any] = {}
        errors: list[Flaw] = []
        for written, value in data.items():
            key = snake_case(str(written))
            if known.get(key) in fields:
                errors.append(((written,), "this key is given twice"))
            elif key in known:
                fields[known[key]] = value
            else:
                errors.append(((written,), f"unknown key; {nearest(key, {*known, *cls.other_keys})}"))
        try:
            model = validate(fields)
        except ValidationError as invalid:
            errors += explain(invalid)
        if errors:
            raise invalid_fields(errors)
        return model


class DeferredModel(Model):
    """A model that is built at its first use. Every command imports it, and few of them use it."""

    model_config = ConfigDict(defer_build=True)


def build_deferred(model: type[DeferredModel] = DeferredModel) -> None:
    """Builds every deferred model now, because threads cannot safely build one at the same time."""
    for subclass in model.__subclasses__():
        subclass.model_rebuild()
        build_deferred(subclass)


@lru_cache(maxsize=1024)
def _keys_of(model: type[BaseModel]) -> dict[str, str]:
    """Maps each key of the model, in snake_case, to the spelling that pydantic expects."""
    keys = [field.alias or name for name, field in model.model_fields.items()]
    return {snake_case(key): key for key in keys}


_WORDING = {
    "missing": "is required",
    "model_type": "must be a map of keys and values",
    "dict_type": "must be a map of keys and values",
    "list_type": "must be a list",
    "string_type": "must be text",
    "too_short": "must not be empty",
    "string_too_short": "must not be empty",
    "too_long": "has more than the limit of {max_length} entries",
    "string_pattern_mismatch": "may contain only letters, digits, '_' and '-'",
    "int_parsing": "must be a whole number",
    "int_from_float": "must be a whole number",
    "extra_forbidden": "unknown key",
}


def explain(invalid: ValidationError) -> list[Flaw]:
    """Returns the path of each error, with its message in plain words."""
    return [(error["loc"], wording_of(error)) for error in invalid.errors()]


M = TypeVar("M", bound=Model)


def read_arguments(model: type[M], given: dict[str, Any]) -> M:
    """Checks the arguments of a call. Raises BadInput, which names each one that is wrong."""
    try:
        return model.model_validate(given)
    except ValidationError as invalid:
        raise BadInput("; ".join(f"{path[0]}: {message}" for path, message in explain(invalid))) from None


def wording_of(error: ErrorDetails) -> str:
    own = _WORDING.get(error["type"], "").format_map(error.get("ctx", {}))
    return own or error["msg"].removeprefix("Value error, ").replace("Input should", "must")


def invalid_fields(flaws: list[Flaw]) -> ValidationError:
    errors: list[InitErrorDetails] = [
        {"type": PydanticCustomError("plan", "{text}", {"text": message}), "loc": location, "input": None}
        for location, message in flaws
    ]
    return ValidationError.from_exception_data("the fields", errors)
