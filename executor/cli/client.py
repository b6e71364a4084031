"""The Python client as the commands use it: the audit log records its actions under `cli`."""

from executor import client
from executor.access.audit import EntryPoint


class Client(client.Client):
    _entry_point = EntryPoint.CLI
