"""A Plan: one change, over many tenants."""

from executor.domain.plan.state import Plan
from executor.domain.plan.tally import Counts, Tally, count_ended

__all__ = ["Counts", "Plan", "Tally", "count_ended"]
