"""Tells whether an answer is only one page of a list.

There is no standard for this, but APIs name their fields with the same few words.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from executor.domain.cells import number_in, spelt_boolean
from executor.domain.values import as_text, snake_case
from executor.planfile.tenants.listing import Picked

ONE_PAGE = "if this really is the whole list, set `next: false`"

Path = tuple[str, ...]

_LINK = re.compile(r"""<([^<>]*)>((?:[^<"]|"[^"]*")*)""")
_RELATION = re.compile(r""";\s*rel\s*=\s*(?:"([^"]*)"|([^\s;,]*))""", re.IGNORECASE)

# The patterns below match a field's name, with its words separated by spaces.
# Flags that are true if there are more pages.
_MORE = re.compile(r"\b(next|more|truncated|incomplete)\b")
# Those of them that, when false, prove that there are no more.
_HAS_NEXT = re.compile(r"\b(next|more)\b")
_LAST = re.compile(r"(is )?last( page)?")
# Fields that point at the next page.
_POINTER = re.compile(r"\b(next|more|continue|continuation|last evaluated)\b")
# Fields that may point at the next page or at this one. They count only on the first page.
_POSITION = re.compile(r"(after )?cursor|after|marker|offset|page token")
_PAGES = re.compile(r"(\w+ )*(pages|totalpages|page count|last page)")
_TOTAL = re.compile(r"(\w+ )*total( \w+)?|(odata )?count|num found")


def next_link(header: str) -> str | None:
    """Returns the URL with `rel=next` in a Link header."""
    for target, parameters in _LINK.findall(header):
        for quoted, bare in _RELATION.findall(parameters):
            if "next" in (quoted or bare.strip("'")).lower().split():
                return str(target).strip()
    return None


def sign_of_more(
    body: object, headers: Mapping[str, str], picked: Picked, *, items: int, pages: int
) -> str | None:
    """Describes the field or header of the last response that shows the list to go on, if there is one.

    `items` and `pages` count what has been received so far.
    """
    chosen = {id(entry) for entry in picked.entries if isinstance(entry, dict)}
    fields = [*_envelope(body, (), chosen, picked.among), *_paging_headers(headers)]
    ended, pointers = set(), []
    for path, value in fields:
        words, flag = snake_case(path[-1]).replace("_", " "), _flag(value)
        number = number_in(value) if isinstance(value, str) else value
        if flag is not None:
            is_end = _LAST.fullmatch(words) or path == ("done",)
            if (flag and _MORE.search(words)) or (not flag and is_end):
                return _sign(path, value)
            if is_end or _HAS_NEXT.search(words):
                ended.add(path[:-1])
        elif _POINTER.search(words) or (pages == 1 and _POSITION.fullmatch(words) and number is None):
            if _points_somewhere(value):
                pointers.append((path, value))
        elif isinstance(number, int):
            if _PAGES.fullmatch(words):
                received = pages
            elif _TOTAL.fullmatch(words):
                received = items
            else:
                continue
            if number > received:
                return f"{_sign(path, value)}, but only {received:,} came"
    # Some APIs give a cursor on the last page too, beside a flag that says that it is the last.
    return next((_sign(path, value) for path, value in pointers if path[:-1] not in ended), None)


def _sign(path: Path, value: object) -> str:
    return f"{'.'.join(path)} is {as_text(value)}"


def _flag(value: object) -> bool | None:
    return spelt_boolean(str(value)) if isinstance(value, bool | str) else None


def _points_somewhere(value: object) -> bool:
    return (
        any(map(_points_somewhere, value.values()))
        if isinstance(value, dict)
        else bool(value) and value != "0"
    )


def _envelope(value: Any, path: Path, chosen: set[int], tenants: list[Any]) -> Iterator[tuple[Path, Any]]:
    """Yields the fields around the list. It skips a tenant's own fields, such as `next_invoice`."""
    if value is tenants or id(value) in chosen:
        return
    if isinstance(value, list):
        for item in value:
            if isinstance(item, dict) and "next" in (item.get("rel"), item.get("relation")):
                yield (*path, "next"), item.get("href") or item.get("url")
            elif _contains(item, tenants) or (not path and any(other is tenants for other in value[:2])):
                yield from _envelope(item, path, chosen, tenants)
    elif isinstance(value, dict) and not any(id(item) in chosen for item in value.values()):
        for key, item in value.items():
            if not isinstance(item, list):
                # Elasticsearch's total is a map.
                yield (*path, key), item.get("value") if isinstance(item, dict) and key == "total" else item
            yield from _envelope(item, (*path, key), chosen, tenants)


def _contains(value: object, tenants: list[Any]) -> bool:
    return value is tenants or (
        isinstance(value, dict) and any(_contains(item, tenants) for item in value.values())
    )


def _paging_headers(headers: Mapping[str, str]) -> Iterator[tuple[Path, str]]:
    """Skips the headers of a rate limit, whose names also contain "total" and "next"."""
    return (((name,), value) for name, value in headers.items() if "limit" not in name)
