"""Lists the dead letters that a caller may see, and groups them by cause as a plan's status does."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial

from executor.access.finder import Finder
from executor.access.memo import Memo
from executor.domain.errors import NotFound
from executor.domain.task import plan_id_of, position_of
from executor.ledger.dead_letters import DeadBrief, plans_with_dead, read_dead
from executor.status.tasks import describe_dead_letters
from executor.status.views import DeadLetterView

# How many of a cause's dead letters are kept to show.
_EXAMPLES = 10


@dataclass
class DeadCause:
    """The dead letters of one plan that have one failure code and stage."""

    plan_id: str
    plan_name: str
    plan_version: str
    code: str
    stage: str
    count: int = 0
    # The ids of the first few, in the order of the plan's tenants.
    examples: list[str] = field(default_factory=list)


def causes(
    finder: Finder, memo: Memo, plan: str | None = None, code: str | None = None, stage: str | None = None
) -> list[DeadCause]:
    """Returns the causes: the newest plan's first, and for each plan the commonest first."""
    plan_id, found = _plan_id(finder, plan), list[DeadCause]()
    for owner in sorted(plans_with_dead(finder.engine.tasks.connection), key=lambda owner: -owner.serial):
        with suppress(NotFound):  # The plan's retention has just ended.
            if plan_id in (None, owner.id) and finder.has_plan(owner.id):
                # Counting reads each dead letter, and the page is polled. `owner` changes when they do.
                found += memo.get((finder.permissions, owner), partial(_causes_in, finder, owner.id))
    return [
        cause
        for cause in found
        if (code is None or cause.code == code.upper()) and stage in (None, cause.stage)
    ]


def briefs(
    finder: Finder, plan: str | None, code: str | None = None, stage: str | None = None, after: str = ""
) -> Iterator[DeadBrief]:
    """Yields a brief of each of the caller's dead letters, in the order of their ids as text."""
    own_in = cache(partial(_own_positions, finder))
    for brief in read_dead(finder.engine.tasks.connection, _plan_id(finder, plan), after):
        if brief.has_cause(code, stage) and (
            not finder.permissions.limited or _contains(own_in(plan_id_of(brief.id)), position_of(brief.id))
        ):
            yield brief


def listed(
    finder: Finder, plan: str | None, code: str | None, stage: str | None, after: str | None
) -> Iterator[tuple[str, DeadLetterView]]:
    """Yields dead letters in the order of their ids, each with a cursor for `after`."""
    ids = (brief.id for brief in briefs(finder, plan, code, stage, after or ""))
    return ((letter.id, letter) for letter in describe(finder, ids))


def describe(finder: Finder, ids: Iterable[str]) -> Iterator[DeadLetterView]:
    """Describes dead letters that the functions above have found. One that has gone since is left out."""
    return describe_dead_letters(finder.engine, finder.engine.tasks.read(ids))


def _causes_in(finder: Finder, plan_id: str) -> list[DeadCause]:
    plan, found = finder.engine.plans.get(plan_id).plan, dict[tuple[str, str], DeadCause]()
    for brief in sorted(briefs(finder, plan_id), key=lambda brief: position_of(brief.id)):
        if (key := (brief.code, brief.stage)) not in found:
            found[key] = DeadCause(plan_id, plan.name, plan.change_version, *key)
        cause = found[key]
        cause.count += 1
        if cause.count <= _EXAMPLES:
            cause.examples.append(brief.id)
    return sorted(found.values(), key=lambda cause: (-cause.count, cause.code, cause.stage))


def _plan_id(finder: Finder, plan: str | None) -> str | None:
    return None if plan is None else finder.select(plan).plan_id


def _own_positions(finder: Finder, plan_id: str) -> Sequence[int]:
    with suppress(NotFound):
        if finder.has_plan(plan_id):
            return finder.select(plan_id).positions
    return ()


def _contains(positions: Sequence[int], position: int) -> bool:
    at = bisect_left(positions, position)
    return at < len(positions) and positions[at] == position
