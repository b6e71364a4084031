"""The filters and tests that differ from Jinja's, or that it lacks."""

import base64
import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from jinja2 import TemplateRuntimeError, Undefined
from jinja2.filters import do_urlencode
from markupsafe import soft_str

from executor.domain.cells import Cell, boolean_in, is_number, operands, untyped
from executor.domain.values import as_text, is_blank, json_text

_NO_DEFAULT = object()


class Json(str):
    """The result of `tojson`, which must not be quoted as JSON again."""


class UrlEncoded(str):
    """The result of `urlencode`, which must not be encoded again."""


class Identifier(str):
    """The result of `identifier`, which SQL takes as a name and not as a literal."""


def plain(value: Any) -> Any:
    """Converts a value to plain JSON data. An undefined name inside it is an error."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, dict):
        return {as_text(plain(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return _refuse(value)


def _refuse(value: object) -> NoReturn:
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    what = value if isinstance(value, float) else f"a {type(value).__name__}"
    raise TemplateRuntimeError(f"the expression gives {what}, not a value")


def in_text(value: Any) -> str:
    # Jinja's own Undefined comes only from an `if` with no `else`.
    return "" if value is None or type(value) is Undefined else as_text(plain(value))


def _otherwise(value: object, default: object, what: str) -> Any:
    if isinstance(value, Undefined) or default is _NO_DEFAULT:
        raise TemplateRuntimeError(f"{plain(value)!r} is not {what}")
    return default


def _int(value: Any, default: Any = _NO_DEFAULT, base: int = 10) -> Any:
    with suppress(TypeError, ValueError, OverflowError):
        return int(str(value), base) if isinstance(value, str) else int(value)
    with suppress(TypeError, ValueError, OverflowError):
        return int(float(value))
    return _otherwise(value, default, "a number")


def _float(value: Any, default: Any = _NO_DEFAULT) -> Any:
    with suppress(TypeError, ValueError, OverflowError):
        if not math.isnan(number := float(value)):
            return number
    return _otherwise(value, default, "a number")


def _bool(value: Any, default: Any = _NO_DEFAULT) -> Any:
    if is_blank(value):
        return False if default is _NO_DEFAULT else default
    truth = boolean_in(in_text(value))
    return _otherwise(value, default, "true or false") if truth is None else truth


def _bytes(value: Any) -> bytes:
    return value if isinstance(value, bytes) else in_text(value).encode()


def _b64decode(value: Any) -> str:
    """Decodes either Base64 alphabet, with or without padding and line breaks."""
    symbols = "".join(in_text(value).split()).rstrip("=")
    try:
        return base64.b64decode(symbols + "=" * (-len(symbols) % 4), b"-_", validate=True).decode()
    except ValueError:
        raise TemplateRuntimeError("b64decode takes UTF-8 text in Base64") from None


def _identifier(value: Any) -> Identifier:
    if not (name := in_text(value)).strip():
        raise TemplateRuntimeError("the value for `identifier` is empty")
    return Identifier(name)


def _is(truth: bool) -> Callable[[Any], bool]:
    return lambda value: value == truth if isinstance(value, Cell) else value is truth


def _remainder(value: Any, divisor: Any) -> Any:
    """Computes `%` for numbers only. Jinja's own tests would treat a text as a format string."""
    value, divisor = operands(value, divisor)
    return value % divisor if is_number(value) else _otherwise(value, _NO_DEFAULT, "a number")


def _default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    """Works like Jinja's `default`, except that the cell `0` or `NO` counts as a value."""
    missing = isinstance(value, Undefined) or (boolean and not untyped(value))
    return default_value if missing else value


FILTERS: dict[str, Callable[..., Any]] = {
    "tojson": lambda value, indent=None: Json(json_text(plain(value), indent, spaced=True)),
    "urlencode": lambda value: UrlEncoded(do_urlencode(value)),
    "identifier": _identifier,
    "default": _default,
    "d": _default,
    "string": lambda value: soft_str(untyped(value)),
    "int": _int,
    "float": _float,
    "bool": _bool,
    "b64encode": lambda value: base64.b64encode(_bytes(value)).decode(),
    "b64decode": _b64decode,
    "sha256": lambda value: hashlib.sha256(_bytes(value)).hexdigest(),
}
TESTS: dict[str, Callable[..., bool]] = {
    "true": _is(True),
    "false": _is(False),
    "even": lambda value: _remainder(value, 2) == 0,
    "odd": lambda value: _remainder(value, 2) == 1,
    "divisibleby": lambda value, num: _remainder(value, num) == 0,
}
