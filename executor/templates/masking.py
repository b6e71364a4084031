"""Masks secrets in text that arrives in chunks, which may split a secret anywhere."""

from collections.abc import Callable

from executor.domain.text import plain, split_unfinished
from executor.templates.echoes import Echo, Sought, Span
from executor.templates.secrets import REDACTED

# This much of the text that was passed on is searched again. A secret whose first few letters were too
# common to hold back is then still found.
_OVERLAP = 256
# If the text ends with this much of what may be a secret, its writer was probably cut off in that secret.
_TELLING = 8
# Escapes, indentation and Base64 make an echo at most about this many times as long as its value.
_GROWTH = 8


class Masker:
    """Passes text on at once, except for an end that may be the beginning of a secret."""

    def __init__(self, sought: Callable[[], list[Sought]]) -> None:
        """`sought` is asked for each chunk, because a step may learn of a secret while it prints."""
        self._sought = sought
        self._passed = self._held = ""

    def mask(self, chunk: str, *, last: bool = False) -> str:
        """Returns the masked text that can be shown now. After the `last` chunk, nothing is held back."""
        if not (values := self._sought()):
            return chunk
        start, text = len(self._passed), self._passed + self._held + chunk
        echo = Echo(text)
        spans = [span for value in values for span in echo.spans(value) if span[1] > start]
        end = max(start, _unfinished(text, values))
        if last:
            if len(text[end:].strip()) >= _TELLING:
                spans.append((end, len(text.rstrip())))
            end = len(text)
        # A secret is held back whole or not at all.
        for first, after in sorted(spans, reverse=True):
            if first < end < after:
                end = max(start, first)
        self._passed, self._held = text[max(end - _OVERLAP, 0) : end], text[end:]
        return _masked(text, [span for span in spans if span[1] <= end], start, end)


class OutputMasker:
    """Masks what a program prints, and makes it plain. A colour in the middle of a secret would hide it."""

    def __init__(self, masker: Masker) -> None:
        self._masker, self._open_escape = masker, ""

    def mask(self, chunk: str, *, last: bool = False) -> str:
        text = self._open_escape + chunk
        text, self._open_escape = (text, "") if last else split_unfinished(text)
        return self._masker.mask(plain(text), last=last)


def _unfinished(text: str, values: list[Sought]) -> int:
    """Returns where the text's end may begin a secret. Searching all of a long text would be slow."""
    longest = max((len(form) for value in values for form in value.forms), default=0)
    skipped = max(len(text) - _GROWTH * longest - _OVERLAP, 0)
    return skipped + min(map(Echo(text[skipped:]).unfinished, values))


def _masked(text: str, spans: list[Span], start: int, end: int) -> str:
    """Returns `text[start:end]` with REDACTED for each run of overlapping spans."""
    parts: list[str] = []
    for first, after in sorted(spans):
        if first >= start or not parts:
            parts += [text[start:first], REDACTED]
        start = max(start, after)
    return "".join(parts) + text[start:end]
