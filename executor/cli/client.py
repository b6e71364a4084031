"""The Python client as the commands use it: the audit log records its actions under `cli`."""

from executor import client
from executor.access.audit import EntryPoint


class Client(client.Client):
    _entry_point = EntryPoint.CLI
    # A command starts sooner if it imports only what it uses.
    _preloads = False
