"""The settings of a program that `command` steps may run, and the environment that it starts from."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from executor.domain.model import DeferredModel
from executor.domain.values import Text

# Every program gets these of the worker's variables. None of them is a credential.
_BASICS = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR")


def check_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"{name!r} is not the name of a variable; use letters, digits and '_'")
    return name


def check_passable(text: str) -> str:
    if re.search(r"[\0\ud800-\udfff]", text):
        raise ValueError("has a NUL character or invalid Unicode, which no program can be given")
    return text


def _not_executors(name: str) -> str:
    if name.upper().lstrip("_").startswith("EXECUTOR_"):
        raise ValueError(f"{name} is Executor's own; a plan passes on a secret with `env` and secret()")
    return name


def _words(given: object) -> object:
    if not isinstance(given, str):
        return given
    if len(given.split()) > 1:
        raise ValueError('must be a list of words, such as ["python", "manage.py"], as no shell splits it')
    return given.split()


def _names(given: object) -> object:
    if isinstance(given, dict):
        raise ValueError('must be a list of names, such as ["SCHEMA"]; fixed values go in `set_env`')
    return given.replace(",", " ").split() if isinstance(given, str) else given


_Variable = Annotated[str, AfterValidator(check_variable)]
_Passable = Annotated[Text, AfterValidator(check_passable)]


class CommandSettings(DeferredModel):
    # The program and its first arguments. They replace the first word of a step's `run`.
    run: Annotated[list[_Passable], Field(min_length=1), BeforeValidator(_words)]
    cwd: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] | None = None
    # The variables that a plan may set.
    env: Annotated[list[_Variable], BeforeValidator(_names)] = Field(default_factory=list)
    set_env: dict[_Variable, _Passable] = Field(default_factory=dict, repr=False)
    # The worker's variables that the program gets, beyond the basic ones.
    inherit_env: Annotated[
        list[Annotated[_Variable, AfterValidator(_not_executors)]], BeforeValidator(_names)
    ] = Field(default_factory=list)

    def environment(self) -> dict[str, str]:
        """Returns the program's variables, before a plan adds its own."""
        inherited = {name: os.environ[name] for name in (*_BASICS, *self.inherit_env) if name in os.environ}
        return {"PATH": os.defpath, "LANG": "C.UTF-8", **inherited, **self.set_env}

    def locate(self, environment: Mapping[str, str]) -> str:
        """Returns the path of the program. Raises OSError, with a message, if it cannot be run from here."""
        program, folder = self.run[0], self.cwd or Path.cwd()
        if not folder.is_dir():
            raise OSError(f"the folder {folder} does not exist")
        if "/" not in program:
            path = os.pathsep.join(str(folder / entry) for entry in environment["PATH"].split(os.pathsep))
            if found := shutil.which(program, path=path):
                return found
            hint = f"; for the file in {folder}, write ./{program}" if (folder / program).is_file() else ""
            raise OSError(f"no program '{program}' is on the PATH{hint}")
        file = folder / Path(program).expanduser()
        if not file.is_file():
            raise OSError(f"the program {file} does not exist")
        if not os.access(file, os.X_OK):
            raise OSError(f"the file {file} is not executable")
        return str(file)
