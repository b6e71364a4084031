"""Finds a value in a text that may echo it: as it is, escaped, or in Base64."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from urllib.parse import quote, quote_plus

# A shorter value is not redacted, because it would match all over a message.
SHORTEST = 4

# Escaping changes the punctuation between two words into other punctuation, followed by these codes.
_CODES = (
    r"(?:(?<=\\)|(?<=5C))(?:u\w{4}|x\w\w|[bfnrt])",
    r"(?<=%)(?:25)*[0-9A-Fa-f]{2}",
    r"(?<=[&#;])\w{2,8}(?=;)",
)
_ESCAPED = f"(?:[^A-Za-z0-9]|{'|'.join(_CODES)}){{1,200}}?"
_FEWEST_LETTERS, _MOST_WORDS = 8, 500
_SHORTEST_PART, _MOST_PARTS = 12, 500
# Matches each JSON string, and captures those that are not keys.
_JSON_VALUE = re.compile(r'"(?:[^"\\]|\\.)*+"\s*+:|("(?:[^"\\]|\\.)*+")')

# Base64 is compared by its letters and digits only. They are the same in both alphabets, and survive padding,
# line breaks and escaping. This matches a run of them, or an escape whose own letters must be skipped.
_LETTERS = re.compile(r"\\(?:u[0-9A-Fa-f]{4}|[rn])|%(?:25)*[0-9A-Fa-f]{2}|&#?\w{2,8};|([A-Za-z0-9]+)")
_SYMBOL = r"[A-Za-z0-9+/_-]"
_LONGEST_CACHED = 4096
# Matches the start of an escape at the end of a text.
_OPEN_ESCAPE = re.compile(r"(?:\\(?:u[0-9A-Fa-f]{0,3})?|%(?:25)*[0-9A-Fa-f]?|&#?\w{0,8})\Z")
_LONGEST_OPEN_ESCAPE, _LONGEST_GAP = 12, 200

Span = tuple[int, int]


def forms(value: str) -> list[str]:
    """Returns the spellings in which a target or an error message may echo a value.

    Do not reorder them: stored outputs refer to them by position.
    """
    value = value.strip()
    data, in_json = value.encode(errors="replace"), json.dumps(value, ensure_ascii=False)[1:-1]
    in_url = quote(data, safe="")
    return [
        *(value, in_url, quote_plus(data), json.dumps(value)[1:-1], repr(value)[1:-1], in_json),
        *(
            quote(data),
            quote(in_url),
            in_json.replace("/", r"\/"),
            json.dumps(in_json, ensure_ascii=False)[1:-1],
        ),
    ]


@dataclass(frozen=True)
class _Encoded:
    """The part of a Base64 text that encodes a value."""

    # The letters and digits that depend only on the value, and not on its neighbours.
    letters: str
    # How many symbols before and after `letters` also contain bits of the value.
    before: int
    after: int


@dataclass(frozen=True)
class Sought:
    """Everything to search for that would give one value away."""

    forms: frozenset[str]
    # The value's runs of letters and digits, which survive any escaping. It is empty if they are too few.
    words: tuple[str, ...]
    encoded: frozenset[_Encoded]


def sought(value: str) -> Sought:
    return _cached_sought(value) if len(value) <= _LONGEST_CACHED else _sought(value)


def _sought(value: str) -> Sought:
    echoed = frozenset(filter(None, forms(value)))
    words = tuple(re.findall(r"[A-Za-z0-9]+", value))
    distinctive = sum(map(len, words)) >= _FEWEST_LETTERS and len(words) <= _MOST_WORDS
    raw = {form.encode(errors="replace") for form in echoed}
    with suppress(UnicodeEncodeError):  # Many clients encode Basic credentials so.
        raw.add(value.strip().encode("latin-1"))
    encoded = frozenset(part for data in raw for part in _alignments(data))
    return Sought(echoed | _parts(value), words if distinctive else (), encoded)


def _parts(value: str) -> set[str]:
    """Returns the long lines of a value, and the long texts in one that is JSON.

    A logger may print each line of a private key with a prefix, and a step may parse a document.
    """
    parts = value.splitlines()[:_MOST_PARTS]
    if value.lstrip().startswith(("{", "[")):
        for text in _JSON_VALUE.findall(value)[:_MOST_PARTS]:
            with suppress(ValueError):
                parts += json.loads(text or '""').splitlines()[:_MOST_PARTS]
    return {part.strip() for part in parts[:_MOST_PARTS] if len(part.strip()) >= _SHORTEST_PART}


_cached_sought = lru_cache(maxsize=1024)(_sought)


def _alignments(data: bytes) -> Iterator[_Encoded]:
    """Yields the value's three spellings in Base64, which depend on how many bytes come before it."""
    for offset in range(3):
        symbols = b64encode(bytes(offset) + data).decode().rstrip("=")[offset:]
        # A symbol at either end may share its bits with a neighbouring byte.
        start, end = int(offset > 0), len(symbols) - ((offset + len(data)) % 3 > 0)
        own = symbols[start:end]
        if len(letters := own.replace("+", "").replace("/", "")) >= SHORTEST:
            before = start + len(own) - len(own.lstrip("+/"))
            yield _Encoded(letters, before, len(symbols) - start - len(own.rstrip("+/")))


class Echo:
    """A text to search."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._letters = "".join(_LETTERS.findall(text))

    def spans(self, value: Sought) -> Iterator[Span]:
        """Yields each span of the text that gives the value away. Spans may overlap."""
        text = self._text
        for form in value.forms:
            if form in text:
                yield from ((start, start + len(form)) for start in _starts(form, text))
        if value.words and all(word in text for word in value.words):
            yield from (found.span() for found in re.finditer(_ESCAPED.join(value.words), text))
        for encoded in value.encoded:
            if encoded.letters in self._letters:
                yield from (self._widen(encoded, start) for start in _starts(encoded.letters, self._letters))

    def unfinished(self, value: Sought) -> int:
        """Returns where an echo begins that more text could complete, or else the text's length."""
        starts: list[int | None] = [len(self._text) - _overlap(self._text, form) for form in value.forms]
        for echo in filter(None, (self, self._without_open_escape)):
            starts.append(echo._unfinished_letters("".join(value.words), 0))
            starts += [echo._unfinished_letters(part.letters, part.before) for part in value.encoded]
        return min(start for start in starts if start is not None)

    def _unfinished_letters(self, letters: str, before: int) -> int | None:
        if not (count := _overlap(self._letters, letters)):
            return None
        gap = len(self._text) - 1 - self._positions[-1]
        # Many a finished line ends with the first letter or two of some spelling.
        if gap > _LONGEST_GAP or (gap and count < SHORTEST):
            return None
        return max(self._positions[-count] - before, 0)

    @cached_property
    def _without_open_escape(self) -> "Echo | None":
        found = _OPEN_ESCAPE.search(self._text, max(len(self._text) - _LONGEST_OPEN_ESCAPE, 0))
        return Echo(self._text[: found.start()]) if found else None

    def _widen(self, encoded: _Encoded, first_letter: int) -> Span:
        start = self._positions[first_letter]
        end = self._positions[first_letter + len(encoded.letters) - 1] + 1
        before = re.search(f"{_SYMBOL}*\\Z", self._text[max(start - encoded.before, 0) : start])
        after = re.compile(f"{_SYMBOL}{{0,{encoded.after}}}={{0,2}}").match(self._text, end)
        return start - len(before[0] if before else ""), after.end() if after else end

    @cached_property
    def _positions(self) -> list[int]:
        """Returns the position in the text of each of `_letters`."""
        return [at for run in _LETTERS.finditer(self._text) for at in range(*run.span(1))]


def _overlap(text: str, whole: str) -> int:
    """Returns the length of the longest end of `text` that is the beginning, but not all, of `whole`."""
    start = text.find(whole[0], max(len(text) - len(whole) + 1, 0)) if whole else -1
    while start >= 0 and not whole.startswith(text[start:]):
        start = text.find(whole[0], start + 1)
    return len(text) - start if start >= 0 else 0


def _starts(part: str, text: str) -> Iterator[int]:
    start = text.find(part)
    while start >= 0:
        yield start
        start = text.find(part, start + len(part))
