"""The one place where the use cases meet Redis, Celery and the step types."""
