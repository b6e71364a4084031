"""What this worker process is wired to."""

from executor.infrastructure.servers.store import open_store
from executor.settings import Settings
from executor.wiring.system import System

_settings = Settings.load()
system = System(_settings, open_store(_settings))
app = system.celery
app.inbox = system.inbox
