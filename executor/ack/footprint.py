"""A footprint is the part of a value, such as its version, by which a client shows that it has the value."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import regex

from executor.domain.data import read_json
from executor.domain.expectation import same, show
from executor.domain.pattern import first_group
from executor.domain.search import search
from executor.domain.values import as_text, number_as_typed

# A JMESPath expression, a regular expression, or a function of the value.
Footprint = str | re.Pattern[str] | regex.Pattern[str] | Callable[[Any], object]

_STALE_HINT = (
    "so a stale client would pass. Change the footprint with the value, or choose one that covers the change"
)


def read_footprint(how: Footprint, text: str) -> object:
    """Returns the text's footprint, or None if it has none. Raises ValueError if an expression fails."""
    if isinstance(how, re.Pattern):
        how = regex.compile(
            how.pattern, sum(regex.RegexFlag[str(flag.name)] for flag in re.RegexFlag(how.flags))
        )
    if isinstance(how, regex.Pattern):
        found: object = first_group(how, text)
    elif isinstance(how, str):
        found = search(as_jmespath(how), parse(text))
    else:
        found = how(parse(text))
    # `[a, b]` gives [null, null] for every value that has neither field, so that counts as no footprint.
    return None if all(part in (None, "") for part in _parts(found)) else found


def _parts(footprint: object) -> list[object]:
    if isinstance(footprint, dict):
        return list(footprint.values())
    return footprint if isinstance(footprint, list) else [footprint]


def check_change(how: Footprint, old: str | None, new: str, *, rescored: bool = False) -> None:
    """Raises ValueError if a client that still has `old` would report the footprint of `new`.

    `rescored` says that a sorted set's member gets another score. That is a change, though its text stays.
    """
    if old is None or (_canonical(old) == _canonical(new) and not rescored):
        return
    try:
        earlier = read_footprint(how, old)
    except Exception:  # A user's function may fail on the old value, which then has no footprint.
        return
    if same(earlier, read_footprint(how, new)):
        raise ValueError(f"the value changes but its footprint stays {show(earlier)}, {_STALE_HINT}")


def reported_already(client: str, footprint: object) -> ValueError:
    """Returns the error for a client that reports the new footprint before the write.

    The clients are asked beforehand only if the write has no old value to compare with.
    """
    return ValueError(f"{client} reports the footprint {show(footprint)} already, {_STALE_HINT}")


def shows_whole(answer: str, value: str) -> bool:
    """Tells whether a client's answer has every field of the value, so that the client cannot be stale."""
    shown, written = parse(answer), parse(value)
    if isinstance(shown, dict) and isinstance(written, dict):
        return all(same(shown.get(name), part) for name, part in written.items())
    return same(shown, written)


def _canonical(text: str) -> str:
    """Returns a text for comparing values. It ignores the order of keys, but tells 1 from true."""
    return json.dumps(parse(text), sort_keys=True)


def as_jmespath(path: str) -> str:
    """Accepts simple JSONPath too, by turning `$.a.b` into `a.b`."""
    return re.sub(r"^\$\.?", "", path.strip()) or "@"


def parse(text: str) -> Any:
    """Returns JSON data, or else the text. A version such as `1.10` does not become the number 1.1."""
    with suppress(ValueError):
        return read_json(text, number_as_typed)
    return text.strip()


def join_fields(fields: Mapping[str, str]) -> str:
    """Returns several fields of a hash as one JSON object."""
    return as_text({name: parse(text) for name, text in fields.items()})
