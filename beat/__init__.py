"""The Celery beat scheduler: `celery -A beat beat`."""

from beat.scheduler import Scheduler
from workers import app

__all__ = ["Scheduler", "app"]
