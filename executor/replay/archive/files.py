"""Archives on disk, as gzipped JSON Lines. Only the owner can read one, as journals may contain secrets."""

import gzip
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkstemp

from executor.domain import limits
from executor.domain.errors import BadInput
from executor.replay.archive.parts import PART, Part

_LONGEST_LINE = 512 * limits.MIB


@dataclass(frozen=True)
class Draft:
    path: Path

    def keep_as(self, name: str) -> Path:
        """Gives the file its final name, and makes that survive a crash."""
        file = self.path.replace(self.path.with_name(f"{name}.jsonl.gz"))
        folder = os.open(file.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
        return file


class ArchiveFiles:
    @contextmanager
    def draft(self, folder: Path, parts: Iterable[Part]) -> Iterator[Draft]:
        """Writes the parts to a temporary file. That is deleted on exit, unless `keep_as` was called."""
        path = None
        try:
            folder.mkdir(parents=True, exist_ok=True)
            handle, name = mkstemp(".part", dir=folder.resolve())
            path = Path(name)
            with os.fdopen(handle, "wb") as file:
                with gzip.open(file, "wt", compresslevel=6, encoding="utf-8") as lines:
                    lines.writelines(PART.encode(part) + "\n" for part in parts)
                file.flush()
                os.fsync(handle)
            yield Draft(path)
        except OSError as error:
            raise BadInput(
                f"No archive can be written in {folder}: {error.strerror}. The plan stays."
            ) from None
        finally:
            if path:
                path.unlink(missing_ok=True)

    def read(self, file: Path) -> Iterator[Part]:
        number = 0
        try:
            with gzip.open(file, "rt", encoding="utf-8") as lines:
                while line := lines.readline(_LONGEST_LINE):
                    number += 1
                    yield PART.decode(line)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise BadInput(
                f"{file} is not a whole gzip file, as `executor archive` writes: {error}"
            ) from None
        except OSError as error:
            raise BadInput(f"{file} cannot be read: {error.strerror}") from None
        except (ValueError, LookupError, TypeError):
            raise BadInput(
                f"{file} is not an archive of Executor's, or is damaged at line {number}."
            ) from None
