"""The HTTP API and the dashboard. They need the `serve` extra. Only the two names below are public."""

from executor.api.app import create_app
from executor.domain.access import Access

__all__ = ["Access", "create_app"]
