"""Contains code as a user of Executor would write it: a custom step, and a Celery service with a task."""
