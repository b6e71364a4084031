"""Lists a plan's gates with their looks, for one caller."""

from datetime import UTC, datetime

from executor.access.finder import Finder
from executor.domain.values import check_count
from executor.engine.selection import find_wave
from executor.status.gate_views import GateHistoryView
from executor.status.gates import describe_history

LOOKS, MOST_LOOKS = 100, 1000


def gate_history(
    finder: Finder, plan: str, wave: str | None = None, limit: int = LOOKS, before: datetime | None = None
) -> list[GateHistoryView]:
    """Returns the gates of every wave, or of one, each with its last `limit` looks before a time.

    Even a gate's value tells of other tenants, so a caller who may see only part of the plan gets none.
    """
    check_count("limit", limit, MOST_LOOKS)
    found = finder.engine.plans.get(finder.select(plan).plan_id).plan
    waves = found.all_waves if wave is None else [find_wave(found, wave)]
    if len(finder.select(found.id).positions) < found.total:
        return []
    until = round(before.replace(tzinfo=before.tzinfo or UTC).timestamp() * 1000) if before else None
    return [gate for index in waves for gate in describe_history(finder.engine, found, index, limit, until)]
