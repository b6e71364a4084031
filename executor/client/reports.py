"""The client's method that reports on a plan."""

from executor.client.base import Base
from executor.reports.views import ReportView


class Reports(Base):
    def report(self, plan: str) -> ReportView:
        """Returns what ran, who did what and why, and what has become of each tenant.

        For a file to attach to a ticket, call the result's `render` with `md`, `html`, `csv` or `junit`.
        """
        from executor.access.reports import plan_report

        return plan_report(self._actor.finder, plan)
