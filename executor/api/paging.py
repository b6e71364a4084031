"""Splits lists into pages.

A cursor encodes a position in an index, not an offset. So no item is skipped or repeated when others are
added or removed between two pages.
"""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from functools import cache
from itertools import islice
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Query
from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter
from pydantic_core import to_json

from executor.api.problems import BadRequest, Flaw
from executor.domain import limits

T = TypeVar("T")

Limit = Annotated[int, Query(ge=1, le=limits.PAGE, description="The most items to return.")]
Cursor = Annotated[str | None, Query(description="To get the next page, pass the previous page's `next`.")]
# A position in one of Redis's sorted sets.
SCORE_AND_ID = tuple[FiniteFloat, str]

_adapter = cache(TypeAdapter)


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = Field(default=None, description="The next page's `cursor`. Null on the last page.")


def page(positioned: Iterable[tuple[object, T]], limit: int) -> Page[T]:
    """Returns the first `limit` items. `positioned` yields each item after its position."""
    found = list(islice(positioned, limit + 1))
    after = encode_cursor(found[limit - 1][0]) if len(found) > limit else None
    return Page(items=[item for _, item in found[:limit]], next=after)


def encode_cursor(position: object) -> str:
    return urlsafe_b64encode(to_json(position)).decode().rstrip("=")


def decode_cursor(cursor: str | None, kind: Any, name: str = "cursor") -> Any:
    """Returns the position in a cursor, checked to be of type `kind`. `name` is the parameter to blame."""
    if not cursor:
        return None
    try:
        return _adapter(kind).validate_json(urlsafe_b64decode(f"{cursor}=="))
    except ValueError:
        raise BadRequest([Flaw(path=name, message="is not a cursor that this route returned")]) from None
