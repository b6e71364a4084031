"""A plan's `rate`: how fast its Tasks start."""

import re
from contextlib import suppress
from typing import Annotated

from pydantic import BeforeValidator

from executor.domain import limits
from executor.domain.values import as_text, parse_duration

_UNITS = {"sec": "s", "second": "s", "min": "m", "minute": "m", "hr": "h", "hour": "h", "day": "d"}


def seconds_between(rate: str) -> float:
    """Returns the seconds between two starts, for a valid rate such as `20/s` or `1/30s`."""
    number, _, period = rate.partition("/")
    return parse_duration(period if period[0].isdigit() else f"1{period}") / float(number)


def _parse(value: object) -> str:
    text = re.sub(r"\s*/\s*|\s+per\s+", "/", as_text(value).strip().lower())
    if found := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)/([0-9]{0,9}) ?([a-z]+)", text):
        rate = f"{found[1]}/{found[2]}{_UNITS.get(found[3].removesuffix('s'), found[3])}"
        with suppress(ValueError, ZeroDivisionError):
            if 1 / limits.STARTS_A_SECOND <= seconds_between(rate) <= limits.DURATION_SECONDS:
                return rate
    raise ValueError(
        f"must be like 20/s, 100/m, 5/h or 1/30s: more than 0, and at most {limits.STARTS_A_SECOND}/s"
    )


Rate = Annotated[str, BeforeValidator(_parse, json_schema_input_type=str)]
