"""What a user of Executor would write: a custom step, and a Celery service with a task."""
