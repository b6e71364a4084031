"""`clock` stands in for beat and for time, so that a test chooses the order of events. Redis is real."""

import json
from base64 import b64decode
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from executor.schedules.store import ScheduleStore
from executor.schedules.tick import tick

START = datetime(2030, 1, 1, tzinfo=UTC)
EVERY_SECOND, YEARLY = "* * * * * *", "0 0 1 1 *"
TASK = {"name": "shop.report", "queue": "shop"}


def millis(seconds):
    return round((START.timestamp() + seconds) * 1000)


def offset(time):
    return (time - START).total_seconds()


def messages(redis, queue):
    """Returns the queue's messages, oldest first, with their bodies decoded."""
    found = [json.loads(message) for message in reversed(redis.lrange(queue, 0, -1))]
    return [{**message, "body": json.loads(b64decode(message["body"]))} for message in found]


class Clock:
    """Stands in for beat, at times that the test chooses. Times are in seconds from START."""

    def __init__(self, client, redis):
        self.schedules, self.redis, self.engine = client.schedules, redis, client._engine
        self.now = self.watched_since = 0
        self.taken = []

    def add(self, **keys):
        self.id = self.schedules.add({"name": "it", "cron": EVERY_SECOND, **keys}).id
        return self.id

    def due(self, firing):
        return list(
            {
                id: None
                for zset in ("firings", "looks")[not firing :]
                for id in self.redis.zrangebyscore(f"executor:schedules:{zset}", 0, millis(self.now) + 0.9)
            }
        )

    def tick(self, at):
        self.now = at
        for _ in range(100):
            if tick(self.engine, firing=True) != 0:
                return
        raise AssertionError("the ticks never run out of work")

    def run(self, until):
        """Ticks once for each second, up to and including `until`."""
        for second in range(int(self.now) + 1, until + 1):
            self.tick(second)

    def come_back(self, at):
        self.watched_since = at
        self.tick(at)

    def take_calls(self):
        """Takes the messages from the queue `shop`, as a worker would."""
        self.taken = self.calls()
        self.redis.delete("shop")

    def calls(self):
        return self.taken + [message["headers"] for message in messages(self.redis, "shop")]

    def answer(self, status="SUCCESS", result=None, call=-1):
        if status != "SUCCESS":
            result = {"exc_type": "ValueError", "exc_message": ["jammed"]}
        done = datetime.fromtimestamp(millis(self.now) / 1000, UTC).isoformat()
        stored = json.dumps({"status": status, "result": result, "date_done": done})
        self.redis.set(f"celery-task-meta-{self.calls()[call]['id']}", stored)

    @property
    def schedule(self):
        return self.schedules.get(self.id)

    @property
    def executions(self):
        return self.schedules.history(self.id, limit=2000)[::-1]

    @property
    def story(self):
        """Returns a summary of the executions, such as "1 SUCCESS, 2-4 SKIPPED"."""

        def times(execution):
            first, last = (
                offset(execution.scheduled_for),
                offset(execution.scheduled_until or execution.scheduled_for),
            )
            return f"{first:.0f}" if first == last else f"{first:.0f}-{last:.0f}"

        return ", ".join(f"{times(execution)} {execution.status}" for execution in self.executions)


@pytest.fixture
def clock(client, redis, monkeypatch):
    clock, read = Clock(client, redis), ScheduleStore._read

    def read_at_the_clocks_time(store, **wanted):
        return replace(
            read(store, **wanted), now=millis(clock.now), watched_since=millis(clock.watched_since)
        )

    monkeypatch.setattr(ScheduleStore, "_read", read_at_the_clocks_time)
    monkeypatch.setattr(ScheduleStore, "take", lambda store, firing: store.read(clock.due(firing)))
    return clock
