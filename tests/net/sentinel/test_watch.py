"""Whose word counts when the sentinels disagree."""

import math

from executor.net.sentinel import watch as watching
from executor.net.sentinel.url import SentinelUrl
from executor.net.sentinel.watch import Primary, Watch

OLD, NEW = Primary(0, ("old", 1), 0, 5), Primary(1, ("new", 1), 1, 5)


def test_every_sentinel_is_asked_before_an_older_primary_is_believed(monkeypatch):
    monkeypatch.setattr(watching, "_POLL_SECONDS", 0)
    watch = Watch(SentinelUrl.parse("redis+sentinel://127.0.0.1:1,127.0.0.1:2/main"))
    informed, cut_off = watch.sentinels
    informed.ask, cut_off.ask = lambda: NEW, lambda: OLD
    assert watch.primary() == NEW

    informed.skipped_until = math.inf
    watch.doubt()

    assert watch.primary() == NEW


def test_a_slow_poll_does_not_undo_what_a_later_one_learned(monkeypatch):
    monkeypatch.setattr(watching, "_POLL_SECONDS", 0)
    watch = Watch(SentinelUrl.parse("redis+sentinel://127.0.0.1:1/main"))
    [sentinel] = watch.sentinels
    sentinel.ask = lambda: OLD
    assert watch.primary() == OLD

    def overtaken():
        sentinel.ask = lambda: NEW
        assert watch.primary() == NEW
        return OLD

    sentinel.ask = overtaken
    watch.doubt()

    assert watch.primary() == NEW
