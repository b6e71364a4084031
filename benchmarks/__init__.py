"""Executor beside plain Celery. docs/performance.md has the method."""
