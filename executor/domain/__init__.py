"""Plans, Tasks, their states and their events. No I/O, Celery or Redis."""
