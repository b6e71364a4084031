"""The one `System` of this worker or beat process, and its Celery app."""

from executor.client.system import LazySystem
from executor.settings import Settings

lazy = LazySystem(Settings.load())
system = lazy.get()
app = system.celery
app.inbox = system.inbox
