"""The client, as the audit log knows the command line."""

from executor import client
from executor.access.audit import EntryPoint


class Client(client.Client):
    _door = EntryPoint.CLI
