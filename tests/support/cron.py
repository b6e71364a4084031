"""Lists the firings of a cron expression."""

from executor import Client


def firings(cron, count=3, timezone="UTC", after="2027-01-01T00:00:00Z"):
    times = Client().schedules.next(cron, timezone=timezone, after=after, count=count)
    return [f"{time:%Y-%m-%dT%H:%M:%SZ}" for time in times]
