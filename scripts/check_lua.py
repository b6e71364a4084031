"""Checks the Lua files: luacheck on each as it is assembled, and that each includes exactly what it uses.

Usage: .venv/bin/python scripts/check_lua.py
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from executor.ledger.assembly import INCLUDE, SourceLine, assemble

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ROOT / "executor"

_WARNING = re.compile(r"^.*/(\d+)\.lua:(\d+):\d+: \((\w+)\) (.*)$", re.MULTILINE)
_UNUSED_LOCAL = ("W211", "W241")
_COMMENT_OR_STRING = re.compile(r"""--.*|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")
_TOP_LEVEL_LOCALS = re.compile(r"^local (?:function )?([\w, ]+)", re.MULTILINE)
# A name that is not a field, as in `task.name` or `{name = 1}`.
_VARIABLE = re.compile(r"(?:(?<![\w.:])|(?<=\.\.))\w+\b(?!\s*=[^=])")


def main() -> int:
    paths = sorted(file.relative_to(PACKAGE).as_posix() for file in PACKAGE.rglob("*.lua"))
    scripts = {path: assemble(path).lines for path in paths}
    problems = {*luacheck(scripts), *(problem for path in paths for problem in include_problems(path))}
    for problem in sorted(problems):
        print(f"executor/{problem}")
    return 1 if problems else 0


def luacheck(scripts: Mapping[str, Sequence[SourceLine]]) -> Iterator[str]:
    """Yields luacheck's warnings, each with its source file and line."""
    assembled = list(scripts.values())
    uses = Counter(line for lines in assembled for line in lines)
    unused: Counter[tuple[SourceLine, str]] = Counter()
    for index, number, code, message in _WARNING.findall(_run_luacheck(assembled)):
        line = assembled[int(index)][int(number) - 1]
        if code in _UNUSED_LOCAL:
            # A script need not use all that a file defines, but some script must.
            unused[line, message] += 1
            if unused[line, message] < uses[line]:
                continue
        yield f"{line.path}:{line.number}: {re.sub(r' on line [0-9]+', '', message)}"


def include_problems(path: str) -> Iterator[str]:
    """Yields the includes that a file does not use, and those that it leaves to another file to make."""
    used, named = set(_VARIABLE.findall(_code(path))), INCLUDE.findall(_text(path))
    for other in {line.path for line in assemble(path).lines} - {path}:
        needed = sorted(used & _defined_by(other))
        if other in named and not needed:
            yield f"{path}: includes {other}, but uses nothing of it"
        elif needed and other not in named:
            yield f"{path}: uses {needed[0]}, but does not include {other}"


def _run_luacheck(scripts: Sequence[Sequence[SourceLine]]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        for index, lines in enumerate(scripts):
            Path(folder, f"{index}.lua").write_text("".join(f"{line.text}\n" for line in lines), "utf-8")
        command = ["luacheck", folder, f"--config={ROOT / '.luacheckrc'}", "--formatter=plain", "--codes"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode and not _WARNING.search(done.stdout):
        sys.exit(f"luacheck failed: {done.stdout}{done.stderr}")
    return done.stdout


def _defined_by(path: str) -> set[str]:
    return set(re.findall(r"\w+", " ".join(_TOP_LEVEL_LOCALS.findall(_code(path)))))


def _code(path: str) -> str:
    return _COMMENT_OR_STRING.sub(" ", _text(path))


def _text(path: str) -> str:
    return (PACKAGE / path).read_text("utf-8")


if __name__ == "__main__":
    sys.exit(main())
