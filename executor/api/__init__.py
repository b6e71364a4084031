"""The HTTP API and the dashboard, which need the `serve` extra. Only `__all__` is public."""

from executor.domain.access import Access

try:
    from executor.api.app import create_app
except ModuleNotFoundError as error:
    error.add_note("Install Executor again with its `serve` extra, as in: pip install '.[serve]'")
    raise

__all__ = ["Access", "create_app"]
