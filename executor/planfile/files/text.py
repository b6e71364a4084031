"""Reads a file as text, within the size limit."""

from pathlib import Path

from executor.domain import limits
from executor.domain.errors import Problem, shortened


class Unreadable(Exception):
    """A file cannot be used at all. `problem` says why, and on which line."""

    def __init__(self, path: Path, message: str, line: int | None = None) -> None:
        self.problem = Problem(shortened(message), file=str(path), line=line)


def read_text(path: Path, encoding: str = "utf-8", hint: str = "save it as UTF-8") -> str:
    try:
        with path.open("rb") as file:
            content = file.read(limits.FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise Unreadable(path, f"cannot be read: {getattr(error, 'strerror', error)}") from None
    return decode(content, path, encoding, hint)


def decode(content: bytes, path: Path, encoding: str, hint: str) -> str:
    if len(content) > limits.FILE_BYTES:
        raise Unreadable(path, f"is larger than the limit of {limits.FILE_BYTES // limits.MIB} MiB")
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise Unreadable(path, f"{encoding!r} is not the name of an encoding") from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise Unreadable(path, f"is not {encoding.upper()} text; {hint}", line) from None
    # UTF-16 without a byte-order mark decodes as UTF-8 with no error, but leaves NUL characters.
    if "\0" in text:
        raise Unreadable(
            path, f"is not {encoding.upper()} text; {hint}", text.count("\n", 0, text.index("\0")) + 1
        )
    return text
