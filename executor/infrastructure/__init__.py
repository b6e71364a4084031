"""Redis, Celery, files and processes."""
