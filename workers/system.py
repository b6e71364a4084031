"""What this worker process is wired to."""

from executor.client.system import System
from executor.local.store import open_store
from executor.settings import Settings

_settings = Settings.load()
system = System(_settings, open_store(_settings))
app = system.celery
app.inbox = system.inbox
