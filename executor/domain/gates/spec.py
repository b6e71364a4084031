"""A gate, as a plan describes it."""

from typing import Annotated, Any

from pydantic import Field

from executor.domain import limits
from executor.domain.model import DeferredModel
from executor.domain.values import Choice, Name, PositiveCount, PositiveDuration, Text


class NoData(Choice):
    HOLD = "hold"
    FAIL = "fail"
    PASS = "pass"


class GateSpec(DeferredModel):
    name: Name
    query: Text
    url: Text | None = None
    service: Text | None = None
    headers: dict[str, Any] = Field(default_factory=dict)
    auth: dict[str, Any] | None = None
    max: float | None = None
    min: float | None = None
    label: Text = "tenant"
    interval: PositiveDuration = 30
    consecutive: PositiveCount = 1
    no_data: NoData = NoData.HOLD


Gates = Annotated[list[GateSpec], Field(max_length=limits.GATES)]
