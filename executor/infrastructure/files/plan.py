"""Reads a plan from a local caller, with the tenant file that it names."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from executor.application.checking.source import Source
from executor.application.checking.tenants import UNREAD
from executor.domain.errors import BadInput, InvalidPlan
from executor.domain.spec import PlanSpec
from executor.domain.values import snake_case
from executor.infrastructure.files.document import parse_document
from executor.infrastructure.files.tenants import read_tenants
from executor.infrastructure.files.text import Unreadable, read_text

FilePath = str | os.PathLike[str]
Spec = PlanSpec | Mapping[str, Any] | FilePath


def read_plan(spec: Spec, tenants: FilePath | None = None, encoding: str | None = None) -> Source:
    folder = Path()
    if isinstance(spec, str | os.PathLike):
        folder = Path(spec).parent
        try:
            source = parse_document(read_text(Path(spec)), Path(spec))
        except Unreadable as error:
            raise InvalidPlan([error.problem]) from None
    elif isinstance(spec, PlanSpec):
        source = Source(spec.model_dump(exclude_unset=True))
    else:
        source = Source(dict(spec) if isinstance(spec, Mapping) else spec)
    read_tenants_of(source, folder, tenants, encoding)
    return source


def read_tenants_of(source: Source, folder: Path, tenants: FilePath | None, encoding: str | None) -> None:
    """Put the list in place of the name of its file."""
    if isinstance(source.data, dict):
        key = next((key for key in source.data if snake_case(str(key)) == "tenants"), "tenants")
        if not isinstance(tenants, str | os.PathLike | None):
            raise BadInput("`tenants` is the path of a file. A list of tenants goes in the plan itself.")
        if tenants is not None:
            _add_tenants(source, key, Path(tenants), encoding)
        elif isinstance(named := source.data.get(key), str | os.PathLike):
            if os.path.exists(folder / named):  # noqa: PTH110 (Path.exists raises on a long name)
                _add_tenants(source, key, folder / named, encoding)
            else:
                fault = f"there is no file {folder / named}; write a list of ids as [a, b]"
                source.report((key,), "write an address as {url: ...}" if "://" in str(named) else fault)
                source.data[key] = UNREAD


def _add_tenants(source: Source, key: str, path: Path, encoding: str | None) -> None:
    try:
        listed = read_tenants(path, encoding)
    except Unreadable as error:
        source.problems.append(error.problem)
        source.data[key] = UNREAD
        return
    in_plan = source.locate
    source.locate = lambda at: listed.locate(at) if at[:1] == ("tenants",) else in_plan(at)
    source.data[key] = listed.data
    source.problems += listed.problems
    source.files.append(str(path))
