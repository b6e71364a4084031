"""`clock` sets the ledger's time, for the scripts and for Python alike, so that no test waits for a night."""

import hashlib
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache

import pytest

from executor.ledger import scripts
from executor.ledger.connection import Connection

_OFFSET = "test:clock"
_READING = "return tonumber(seconds) * 1000"
# The clock starts at noon on this day, which is far from any change of the clocks.
MONDAY = datetime(2091, 1, 15, tzinfo=UTC)


def at(hour, day=0):
    """Returns that hour of MONDAY, or of a day so many days later."""
    return MONDAY + timedelta(days=day, hours=hour)


class Clock:
    def __init__(self, bench):
        self.bench, self.offset, self.queue_names = bench, 0, ()

    def set(self, time, *, workers=True):
        """From now on the clock runs on from `time`. With `workers`, a worker is registered at that time."""
        seconds, microseconds = self.bench.redis.time()
        self.offset = round(time.timestamp() * 1000) - seconds * 1000 - microseconds // 1000
        self.bench.redis.set(_OFFSET, self.offset)
        if workers:
            self.bench.serve(*self.queue_names)


@pytest.fixture
def clock(bench, monkeypatch):
    clock, real_script, real_now = Clock(bench), scripts.script_named, Connection.now

    @cache
    def shifted(name):
        script = real_script(name)
        assert _READING in script.text
        text = script.text.replace(_READING, f"{_READING} + (redis.call('GET', '{_OFFSET}') or 0)")
        return replace(
            script, text=text, digest=hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()
        )

    monkeypatch.setattr(scripts, "script_named", shifted)
    monkeypatch.setattr(Connection, "now", lambda connection: real_now(connection) + clock.offset)
    clock.set(at(12))
    return clock
