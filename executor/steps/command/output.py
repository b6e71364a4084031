"""Takes what a program prints: passes it to the Task's log, and keeps a bounded end of it."""

import codecs
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from executor.domain import limits
from executor.domain.data import read_json
from executor.domain.outcomes import StepError
from executor.domain.storable import storable
from executor.domain.text import plain
from executor.steps.context.redactor import Redactor
from executor.templates.masking import OutputMasker

# `stdout` and `json` together must leave room for the Task's other outputs.
_KEPT_BYTES = 256 * limits.KIB
_LONGEST_LINE = 64 * limits.KIB
_LONGEST_SECRET = 32 * limits.KIB


class Stream:
    """A program's standard output, or its standard error."""

    def __init__(self, log: Callable[[str], None], masker: OutputMasker) -> None:
        self._log, self._masker = log, masker
        self._decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode
        self._line = ""
        self._end = bytearray()
        self._truncated = False

    def write(self, data: bytes) -> None:
        self._end += data
        if len(self._end) > _KEPT_BYTES:
            del self._end[:-_KEPT_BYTES]
            self._truncated = True
        # Each stream is masked by itself. In the log, the other could land in the middle of a secret.
        text = self._line + self._masker.mask(self._decode(data))
        whole = text.rfind("\n") + 1 or (len(text) if len(text) > _LONGEST_LINE else 0)
        self._line = text[whole:]
        if whole:
            self._log(text[:whole])

    def close(self) -> None:
        if rest := self._line + self._masker.mask(self._decode(b"", True), last=True):
            self._log(rest.removesuffix("\n") + "\n")

    def end(self, length: int, redactor: Redactor) -> str:
        """Returns the last characters, without secrets, not even one that the program was cut off in."""
        text = self._redacted(partial(redactor.masker().mask, last=True)).strip()
        return text if len(text) <= length and not self._truncated else f"…{text[-length:]}"

    def as_output(self, redactor: Redactor) -> dict[str, Any]:
        if self._truncated:
            return {"stdout": self._redacted(redactor.redact).rstrip("\r\n"), "truncated": True}
        text = self._end.decode(errors="replace")
        # A colour code inside a secret would keep the secret from being found.
        if "\x1b" in text and redactor.redact(plain(text)) != plain(redactor.redact(text)):
            text = plain(text)
        output = {"stdout": text.rstrip("\r\n")}
        with suppress(ValueError, StepError):
            # It is tried as deep as it will be kept, so that it cannot fail a step that has succeeded.
            return dict(storable({"id": {**output, "json": read_json(text)}}, "steps")["id"])
        return output

    def _redacted(self, redact: Callable[[str], str]) -> str:
        text = redact(self._end.decode(errors="replace"))
        # What is kept may begin in the middle of a secret, which cannot be recognised.
        return text[_LONGEST_SECRET:] if self._truncated else text
