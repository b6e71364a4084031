"""Reads a local caller's plan, and the files that it names."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from executor.domain.errors import BadInput, InvalidPlan
from executor.domain.model import explain
from executor.domain.source import FilePath, Source, Spec
from executor.domain.spec import PlanSpec
from executor.domain.values import snake_case, snake_keys
from executor.planfile.checks.tenants import UNREAD, choose_id, names_a_file
from executor.planfile.files.document import parse_document
from executor.planfile.files.step_files import copy_step_files
from executor.planfile.files.text import Unreadable, read_text
from executor.planfile.tenants.file import STDIN, TenantFile, read_tenants


@dataclass(frozen=True)
class TenantOptions:
    """The caller's options that override the plan's own `tenants`."""

    file: FilePath | None = None
    encoding: str | None = None
    id_field: str | None = None
    header: bool | None = None


def read_plan(spec: Spec, options: TenantOptions) -> Source:
    if isinstance(spec, str | os.PathLike):
        try:
            source = parse_document(read_text(Path(spec)), Path(spec))
        except Unreadable as error:
            raise InvalidPlan([error.problem]) from None
    elif isinstance(spec, PlanSpec):
        source = Source(spec.model_dump(exclude_unset=True))
    else:
        source = Source(dict(spec) if isinstance(spec, Mapping) else spec)
    copy_step_files(source, folder_of(spec))
    read_tenants_of(source, folder_of(spec), options)
    return source


def folder_of(spec: Spec) -> Path:
    """Returns the folder in which the plan's relative paths begin."""
    return Path(spec).parent if isinstance(spec, str | os.PathLike) else Path()


def read_tenants_of(source: Source, folder: Path, options: TenantOptions) -> None:
    """Reads the tenant file, if one is named, and puts its list under `tenants` in `source`."""
    if not isinstance(source.data, dict):
        return
    if not isinstance(options.file, str | os.PathLike | None):
        raise BadInput("`tenants` is the path of a file. A list of tenants goes in the plan itself.")
    key = next((key for key in source.data if snake_case(str(key)) == "tenants"), "tenants")
    written, source.id_field = source.data.get(key), options.id_field
    if options.file is None and not names_a_file(written):
        if options.id_field is not None and isinstance(written, list | tuple):
            _choose_ids(source, key, options.id_field)
        return
    source.data[key] = UNREAD
    if (file := _file_of(written, source, key, folder, options)) is None:
        return
    try:
        listed = read_tenants(file, options.encoding)
    except Unreadable as error:
        source.problems.append(error.problem)
        return
    if listed.only and options.file is not None and _has_own_list(written, folder):
        # The file lists Tasks, which have only their tenants' ids. The other fields come from the plan's own
        # list.
        source.data[key], source.only = written, listed.only
        read_tenants_of(source, folder, replace(options, file=None, header=None))
        return
    in_plan = source.locate
    source.locate = lambda key_path: (
        listed.locate(key_path) if key_path[:1] == ("tenants",) else in_plan(key_path)
    )
    source.data[key], source.ids_chosen = listed.data, True
    source.problems += listed.problems
    source.files.append(str(file.file))


def _has_own_list(written: Any, folder: Path) -> bool:
    file = snake_keys(written).get("file") if isinstance(written, dict) else written
    return os.path.exists(folder / str(file)) if names_a_file(written) else bool(written)  # noqa: PTH110


def _file_of(
    written: Any, source: Source, key: str, folder: Path, options: TenantOptions
) -> TenantFile | None:
    """Returns the tenant file to read, or reports a problem and returns None.

    A file from the caller replaces the plan's file, but the plan's `select` and `id` still apply.
    """
    fields: dict[str, Any] = {}
    if names_a_file(written):
        as_map = written if isinstance(written, dict) else {"file": written}
        fields = {snake_case(str(name)): value for name, value in as_map.items()}
    if options.file is not None:
        fields |= {"file": options.file, "header": None}
    overrides = {"id": options.id_field, "header": options.header}
    try:
        given = TenantFile.model_validate(
            fields | {name: value for name, value in overrides.items() if value is not None}
        )
    except ValidationError as invalid:
        for key_path, message in explain(invalid):
            source.report((key, *key_path), message)
        return None
    if options.file is not None:
        return given
    # Only the caller may ask for standard input. In a plan, `-` is made absolute so that it names a file.
    path = folder.absolute() / given.file if given.file == STDIN else folder / given.file
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a long name)
        return given.model_copy(update={"file": path})
    fault = f"there is no file {path}; write a list of ids as [a, b]"
    source.report((key,), "write an address as {url: ...}" if "://" in str(fields["file"]) else fault)
    return None


def _choose_ids(source: Source, key: str, id_field: str) -> None:
    try:
        source.data[key], source.ids_chosen = [choose_id(entry, id_field) for entry in source.data[key]], True
    except ValueError as error:
        source.report((key,), str(error))
        source.data[key] = UNREAD
