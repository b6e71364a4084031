"""Lists by cursor. A cursor is a place in an index, so items that come or go shift no other."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from functools import cache
from itertools import islice
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Query
from pydantic import BaseModel, FiniteFloat, TypeAdapter
from pydantic_core import to_json

from executor.api.problems import BadRequest, Flaw
from executor.domain import limits

T = TypeVar("T")

Limit = Annotated[int, Query(ge=1, le=limits.PAGE)]
Cursor = Annotated[str | None, Query(description="The `next` of the page before.")]
SCORE_AND_ID = tuple[FiniteFloat, str]

_adapter = cache(TypeAdapter)


class Page(BaseModel, Generic[T]):
    items: list[T]
    # Null on the last page.
    next: str | None = None


def page(positioned: Iterable[tuple[object, T]], limit: int) -> Page[T]:
    found = list(islice(positioned, limit + 1))
    after = encode_cursor(found[limit - 1][0]) if len(found) > limit else None
    return Page(items=[item for _, item in found[:limit]], next=after)


def encode_cursor(position: object) -> str:
    return urlsafe_b64encode(to_json(position)).decode().rstrip("=")


def decode_cursor(cursor: str | None, kind: Any, name: str = "cursor") -> Any:
    if not cursor:
        return None
    try:
        return _adapter(kind).validate_json(urlsafe_b64decode(f"{cursor}=="))
    except ValueError:
        raise BadRequest([Flaw(path=name, message="is not one that this route has given")]) from None
