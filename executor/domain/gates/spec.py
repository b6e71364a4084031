"""A gate, as a plan describes it."""

import re
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from executor.domain import limits
from executor.domain.model import DeferredModel
from executor.domain.values import Choice, Duration, Name, PositiveCount, PositiveDuration, Text, as_text


class NoData(Choice):
    HOLD = "hold"
    FAIL = "fail"
    PASS = "pass"


class Worse(Choice):
    HIGHER = "higher"
    LOWER = "lower"


def _parse_margin(value: object) -> str:
    text = as_text(value).replace(" ", "")
    if not (re.fullmatch(r"[0-9]{1,6}(\.[0-9]{1,9})?%", text) and float(text[:-1])):
        raise ValueError("must be a percentage above 0, such as 25%")
    return text


def _parse_bound(value: object) -> object:
    if not (isinstance(value, str) and "%" in value):
        return value
    if not re.fullmatch(r"-?[0-9]{0,9}\.?[0-9]{1,9} ?%", value.strip()):
        raise ValueError("must be a number such as 0.02, or a percentage such as 2%")
    return float(Decimal(value.strip(" %")) / 100)


# A percentage stands for a ratio: 2% is 0.02.
Bound = Annotated[float, BeforeValidator(_parse_bound, json_schema_input_type=float | str)]


class CompareSpec(DeferredModel):
    worse: Worse = Worse.HIGHER
    margin: Annotated[str, BeforeValidator(_parse_margin, json_schema_input_type=str)] = "25%"

    @model_validator(mode="after")
    def _margin_can_be_passed(self) -> Self:
        if self.worse is Worse.LOWER and self.share >= 1:
            raise ValueError("with `worse: lower`, the `margin` must be under 100%")
        return self

    @property
    def share(self) -> float:
        """The margin as a number: 25% is 0.25."""
        return float(self.margin[:-1]) / 100


class GateSpec(DeferredModel):
    name: Name
    query: Text
    url: Text | None = None
    service: Text | None = None
    path: Text | None = None
    headers: dict[str, Any] = Field(default_factory=dict)
    auth: dict[str, Any] | None = None
    timeout: PositiveDuration = 10
    max: Bound | None = None
    min: Bound | None = None
    compare: CompareSpec | None = None
    label: Name = "tenant"
    interval: PositiveDuration = 30
    consecutive: PositiveCount = 1
    no_data: NoData = NoData.HOLD
    stale_after: PositiveDuration = 120
    # How much further back the data reaches than the query shows, as that of a recording rule does.
    lag: Duration = 0

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.url is None) == (self.service is None):
            raise ValueError("give either `url` or `service`")
        if self.path is not None and self.service is None:
            raise ValueError("`path` goes with `service`")
        if not (self.has_bounds or self.compare):
            raise ValueError("give `max`, `min` or `compare`")
        if self.max is not None and self.min is not None and self.min > self.max:
            raise ValueError("`min` is above `max`, so no value could pass")
        return self

    @property
    def has_bounds(self) -> bool:
        return self.max is not None or self.min is not None

    @property
    def server_fields(self) -> dict[str, Any]:
        """The keys that say where to ask, as they are written."""
        return self.model_dump(include={"url", "service", "path", "headers", "auth"}, exclude_defaults=True)


Gates = Annotated[list[GateSpec], Field(max_length=limits.GATES)]
