"""Text, names, durations and choices, as people write them."""

import json
import re
import secrets
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from enum import StrEnum
from fractions import Fraction
from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field

from executor.domain import limits
from executor.domain.errors import BadInput

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_AMOUNT = r"(\d+(?:\.\d+)?|\.\d+)\s*(ms|s|m|h|d)\s*"
_MOST_COMPARED, _LONGEST_COMPARED = 500, 64

# Marks the quotes that `json_text` removes from around a SpeltNumber. It is random, so no data contains it.
_UNQUOTE = secrets.token_hex(12)


class SpeltNumber(float):
    """A number that keeps its spelling, such as the version `1.10`, which a float would write as `1.1`."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __repr__(self) -> str:
        return str(self.text)

    def __eq__(self, other: object) -> bool:
        return self.text == other if isinstance(other, str) else float(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = float.__hash__


# JMESPath's functions check an argument's type by the name of its class.
SpeltNumber.__name__ = "float"


def as_text(value: object) -> str:
    """Returns text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json_text(value)


def json_text(value: object, indent: int | str | None = None, *, spaced: bool = False) -> str:
    """Writes JSON in which each SpeltNumber keeps its spelling."""
    separators = None if spaced else (",", ":")
    text = json.dumps(
        _mark_spelt_numbers(value), ensure_ascii=False, indent=indent, separators=separators, allow_nan=False
    )
    return text.replace(f'"{_UNQUOTE}', "").replace(f'{_UNQUOTE}"', "")


def _mark_spelt_numbers(value: object) -> object:
    if isinstance(value, dict):
        return {key: _mark_spelt_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mark_spelt_numbers(item) for item in value]
    return f"{_UNQUOTE}{value.text}{_UNQUOTE}" if isinstance(value, SpeltNumber) else value


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def folded(value: object) -> str:
    """Returns the value as text in a form that compares without regard to case."""
    return unicodedata.normalize("NFC", as_text(value).strip().casefold())


@lru_cache(maxsize=1024)
def snake_case(name: str) -> str:
    """Turns `maxConcurrency` into `max_concurrency`, and ` Base URL` into `base_url`."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", name)
    return re.sub(r"[\W_]+", "_", words).strip("_").lower()


def snake_keys(written: Any) -> dict[str, Any]:
    return {snake_case(key): value for key, value in written.items()} if isinstance(written, dict) else {}


def listed(names: str | Iterable[str]) -> list[str]:
    """Returns the names as a list. A caller may give one name by itself."""
    return [names] if isinstance(names, str) else list(names)


def nearest(word: str, known: Iterable[str]) -> str:
    """Returns a hint for a message about an unknown word: the nearest known word, or a list of them."""
    known = sorted(known)
    # Long words are left out, because the time to compare two grows with the product of their lengths.
    candidates = [name for name in known[:_MOST_COMPARED] if len(name) <= _LONGEST_COMPARED]
    if len(word) <= _LONGEST_COMPARED and (close := get_close_matches(word, candidates, n=1)):
        return f"did you mean '{close[0]}'?"
    return f"known: {', '.join(known[:30]) or 'none'}"


def format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{round(seconds, 3):g}s"
    rest, parts = round(seconds), []
    for unit in "dhms":
        amount, rest = divmod(rest, int(_UNITS[unit]))
        if amount:
            parts.append(f"{amount}{unit}")
    return "".join(parts)


def parse_duration(value: object) -> float:
    text = str(value).strip().lower()
    if re.fullmatch(r"(\d+(\.\d+)?|\.\d+)(e[-+]?\d+)?", text):
        seconds = float(text)
    elif re.fullmatch(f"(?:{_AMOUNT})+", text):
        seconds = sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_AMOUNT, text))
    else:
        raise ValueError(f"{value!r} is not a duration; give seconds, or 500ms, 30s, 10m, 2h, 7d")
    if seconds > limits.DURATION_SECONDS:
        raise ValueError(f"a duration is at most {format_duration(limits.DURATION_SECONDS)}")
    return seconds


def as_list(value: object) -> Sequence[object]:
    """Returns a list or tuple as it is, and wraps any other value in a list."""
    return value if isinstance(value, list | tuple) else [value]


def number_as_typed(text: str) -> object:
    """Returns the number, or the text if a number would lose its spelling, as `1.10` and `1e5` would."""
    number = json.loads(text)
    return number if str(number) == text else text


def _scalar_as_text(value: object) -> object:
    return as_text(value) if isinstance(value, int | float) else value


def _not_a_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def check_name(name: str) -> str:
    if not name.strip():
        raise ValueError("must not be empty")
    if len(name) > limits.NAME_LENGTH:
        raise ValueError(f"is longer than {limits.NAME_LENGTH} characters")
    if re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", name):
        raise ValueError("must be one line of printable text")
    if invisible := re.search(r"[\u200b\u200e\u200f\u2060\ufeff]", name):
        raise ValueError(f"holds the invisible character U+{ord(invisible[0]):04X}")
    return name


def check_count(name: str, count: object, most: int = 1_000_000_000) -> int:
    if not isinstance(count, int) or not 1 <= count <= most:
        raise BadInput(f"`{name}` is a whole number from 1 to {most:,}.")
    return count


def _parse_share(value: object) -> int | str:
    text = as_text(value).replace(" ", "")
    if re.fullmatch(r"[0-9]{1,9}", text):
        return int(text)
    if re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,9})?%", text) and share_of(text, 100) <= 100:
        return text
    raise ValueError("must be a whole number, or a percentage up to 100%")


def share_of(share: int | str, total: int) -> Fraction:
    """Returns how many tenants a share stands for. It is exact, so that no budget depends on rounding."""
    return Fraction(share) if isinstance(share, int) else Fraction(share.removesuffix("%")) * total / 100


# A number of tenants, or a percentage of them such as "5%".
Share = Annotated[int | str, BeforeValidator(_parse_share, json_schema_input_type=int | str)]
Text = Annotated[str, BeforeValidator(_scalar_as_text, json_schema_input_type=str | float | bool)]
Name = Annotated[Text, AfterValidator(check_name)]
Count = Annotated[
    int, BeforeValidator(_not_a_boolean, json_schema_input_type=int), Field(ge=0, le=1_000_000_000)
]
PositiveCount = Annotated[Count, Field(ge=1)]
Duration = Annotated[float, BeforeValidator(parse_duration, json_schema_input_type=float | str)]
PositiveDuration = Annotated[Duration, Field(gt=0)]


class Choice(StrEnum):
    """An enumeration whose values may be written in any letter case."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        return next((member for member in cls if member.lower() == snake_case(str(value))), None)
