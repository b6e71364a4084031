"""Reads schedules from a local caller, with the plan and tenant files that they name."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from executor.domain import limits
from executor.domain.errors import InvalidPlan, InvalidSchedule, Problem
from executor.domain.source import Source, Specs
from executor.domain.spec import PlanSpec
from executor.domain.values import snake_case, snake_keys
from executor.planfile.files.document import parse_document
from executor.planfile.files.plan import TenantOptions, read_plan, read_tenants_of
from executor.planfile.files.scalars import resolve_in_schedule
from executor.planfile.files.step_files import copy_step_files
from executor.planfile.files.text import Unreadable, read_text


def read_schedules(specs: Specs, encoding: str | None = None) -> tuple[list[Source], bool]:
    """Returns a Source for each schedule, and whether they came as a list. Each `plan` becomes a Source."""
    folder, whole = Path(), Source(specs)
    if isinstance(specs, str | os.PathLike):
        folder = Path(specs).parent
        try:
            whole = parse_document(read_text(Path(specs)), Path(specs), resolve=resolve_in_schedule)
        except Unreadable as error:
            raise InvalidSchedule([error.problem]) from None
    sources, is_batch = split_batch(whole)
    for source in sources:
        if isinstance(source.data, Mapping):
            source.data = {
                key: _read_plan(value, source, folder, encoding) if snake_case(str(key)) == "plan" else value
                for key, value in source.data.items()
            }
    return sources, is_batch


def split_batch(whole: Source) -> tuple[list[Source], bool]:
    """Returns a Source for each schedule, and whether they came as a list.

    The data is one schedule, a list of schedules, or a map whose only key is `schedules`.
    """
    wrapped = isinstance(whole.data, dict) and [snake_case(str(key)) for key in whole.data] == ["schedules"]
    listed = snake_keys(whole.data)["schedules"] if wrapped else whole.data
    if not isinstance(listed, list | tuple):
        if wrapped:
            raise InvalidSchedule([Problem("must be a list", "schedules", *whole.locate(("schedules",)))])
        return [whole], False
    if len(listed) > limits.SCHEDULES_A_BATCH:
        raise InvalidSchedule(
            [Problem(f"there are more than the limit of {limits.SCHEDULES_A_BATCH:,} at once")]
        )
    root = ("schedules",) if wrapped else ()
    sources = [whole.part((*root, index), data) for index, data in enumerate(listed)]
    if sources:
        # Only the schedules' problems are reported, so the first takes on those of the whole document.
        sources[0].problems += whole.problems
    return sources, True


def _read_plan(written: Any, source: Source, folder: Path, encoding: str | None) -> Any:
    try:
        if isinstance(written, str | os.PathLike):
            return read_plan(folder / written, TenantOptions(encoding=encoding))
    except InvalidPlan as invalid:
        source.problems += invalid.problems
        return None
    if isinstance(written, PlanSpec):
        written = written.model_dump(exclude_unset=True)
    if not isinstance(written, Mapping):
        return written
    plan = source.part(("plan",), dict(written))
    copy_step_files(plan, folder)
    read_tenants_of(plan, folder, TenantOptions(encoding=encoding))
    return plan
