"""The counters that the statistics of schedules add up.

Each schedule stores its own counts. The ledger keeps their sums for all schedules, for each account and for
each source module. Those are the owners of the sums.
"""

from executor.domain.schedule.state import Schedule

# The name of the index of all schedules, and of the owner of the sums over all of them.
ALL = "all"
DURATION = "duration_ms"
_OWNER_LABELS = ("account", "source_module")


def counts_of(schedule: Schedule) -> dict[str, int]:
    """Returns what the schedule adds to the sums of each of its owners."""
    outcomes = {f"executions:{status}": number for status, number in schedule.outcomes.items()}
    return {f"schedules:{schedule.status}": 1, **outcomes, DURATION: schedule.total_duration_ms}


def owners_of(schedule: Schedule) -> list[str]:
    return [ALL, *(f"{name}:{value}" for name, value in schedule.labels if name in _OWNER_LABELS)]
