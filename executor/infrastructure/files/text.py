"""Reads a file as text, within the size limit."""

from pathlib import Path

from executor.domain import limits
from executor.domain.errors import Problem


class Unreadable(Exception):
    def __init__(self, path: Path, message: str, line: int | None = None) -> None:
        self.problem = Problem(message, file=str(path), line=line)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(limits.FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise Unreadable(path, f"cannot be read: {getattr(error, 'strerror', error)}") from None
    if len(content) > limits.FILE_BYTES:
        raise Unreadable(path, f"is larger than the limit of {limits.FILE_BYTES // limits.MIB} MiB")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Unreadable(path, "is not UTF-8 text; save it as UTF-8", line) from None
