"""Takes what a program prints: passes it to the Task's log, and keeps a bounded end of it."""

import codecs
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from executor.domain import limits
from executor.domain.data import read_json
from executor.domain.outcomes import StepError
from executor.domain.storable import storable
from executor.steps.context.redactor import Redactor

# `stdout` and `json` together must leave room for the Task's other outputs.
_KEPT_BYTES = 256 * limits.KIB
_LONGEST_LINE = 64 * limits.KIB
_LONGEST_SECRET = 32 * limits.KIB


class Stream:
    """A program's standard output, or its standard error."""

    def __init__(self, log: Callable[[str], None]) -> None:
        self._log = log
        self._decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode
        self._line = ""
        self._end = bytearray()
        self._truncated = False

    def write(self, data: bytes) -> None:
        self._end += data
        if len(self._end) > _KEPT_BYTES:
            del self._end[:-_KEPT_BYTES]
            self._truncated = True
        # The log gets whole lines. The other stream could otherwise land in the middle of a secret, which
        # would then not be masked.
        text = self._line + self._decode(data)
        whole = len(text) if len(text) > _LONGEST_LINE and "\n" not in text else _end_of_lines(text)
        self._line = text[whole:]
        if whole:
            self._log(text[:whole])

    def close(self) -> None:
        if rest := self._line + self._decode(b"", True):
            self._log(f"{rest}\n")

    def end(self, length: int, redactor: Redactor) -> str:
        """Returns the last characters, without secrets."""
        text = self._redacted(redactor).strip()
        return text if len(text) <= length and not self._truncated else f"…{text[-length:]}"

    def as_output(self, redactor: Redactor) -> dict[str, Any]:
        if self._truncated:
            return {"stdout": self._redacted(redactor).rstrip("\r\n"), "truncated": True}
        text = self._end.decode(errors="replace")
        output = {"stdout": text.rstrip("\r\n")}
        with suppress(ValueError, StepError):
            # It is tried as deep as it will be kept, so that it cannot fail a step that has succeeded.
            return dict(storable({"id": {**output, "json": read_json(text)}}, "steps")["id"])
        return output

    def _redacted(self, redactor: Redactor) -> str:
        text = redactor.shown(self._end.decode(errors="replace"), sys.maxsize)
        # What is kept may begin in the middle of a secret, which cannot be recognised.
        return text[_LONGEST_SECRET:] if self._truncated else text


def _end_of_lines(text: str) -> int:
    """A progress bar ends its line with a carriage return."""
    return max(text.rfind("\n"), text.rfind("\r")) + 1
