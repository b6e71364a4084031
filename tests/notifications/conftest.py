import json
from typing import NamedTuple

import pytest

from executor.client.system import System
from executor.settings import Settings


class Sent(NamedTuple):
    title: str
    body: str
    tone: str


class Channel:
    """A notification's receiver, and a stand-in for the worker that sends to it."""

    def __init__(self, target, monkeypatch):
        self.target, self._monkeypatch = target, monkeypatch
        self._read = {}

    def url(self, name):
        return f"{self.target.url.replace('http', 'json')}/{name}/hush-hush"

    def configure(self, **tables):
        tables = {name: {"url": self.url(name), **table} for name, table in tables.items()}
        self._monkeypatch.setenv("EXECUTOR_NOTIFICATIONS", json.dumps(tables))

    def messages(self, name="ops"):
        posted = (json.loads(request.body) for request in self.target.requests(f"/{name}/"))
        return [Sent(message["title"], message["message"], message["type"]) for message in posted]

    def deliver(self, bench, *, still_for=0):
        """Does what a worker would, until nothing is ready."""
        system = System(Settings.load(), bench.system.store)
        for notification in system.notifications():
            sender = notification.senders()[0]
            sender.stop()
            sender.run()
            for record, _ in system.plans.read(system.fleet.active()):
                notification.watch(record, still_for)
            sender.run()
        system.connection.close()

    def news(self, bench, name="ops", **options):
        """Delivers, and returns the messages that have come since the last call."""
        self.deliver(bench, **options)
        messages, read = self.messages(name), self._read.get(name, 0)
        self._read[name] = len(messages)
        return messages[read:]


@pytest.fixture
def channel(target, monkeypatch):
    return Channel(target, monkeypatch)


@pytest.fixture
def ops(bench, channel):
    """The notification `ops`, which gets everything, and one named after each topic, which gets only that."""
    topics = {topic: {"on": [topic]} for topic in ("approval", "stopped", "rollback", "ended")}
    channel.configure(ops={}, **topics)
    channel.deliver(bench)
    return channel
