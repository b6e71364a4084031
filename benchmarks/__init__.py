"""Compares Executor with plain Celery and DBOS. docs/performance.md describes the method."""
