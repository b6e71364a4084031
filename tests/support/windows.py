"""Builds plans with windows, and reads what holds them up."""

from tests.support.bench import probed
from tests.support.plans import plan

NIGHT = {"from": "01:00", "to": "05:00", "timezone": "{{ tenant.tz }}"}
# In January these nights begin at 01:00, 06:00 and 16:00 UTC.
LONDON, NEW_YORK, TOKYO = "Europe/London", "America/New_York", "Asia/Tokyo"


def nightly(*zones, stages=None, **keys):
    """Returns a plan with a tenant in each of the zones, named t0, t1 and so on."""
    tenants = [{"id": f"t{number}", "tz": zone, "db": "one"} for number, zone in enumerate(zones)]
    return plan(*(stages or probed("a")), tenants=tenants, **{"window": NIGHT, **keys})


def started(bench, name="a"):
    """Returns the tenants for which a probe has run, in order."""
    return [context.tenant["id"] for called, context in bench.calls if called == name]


def blockers(bench, plan_id):
    return [(blocker.kind, blocker.count) for blocker in bench.client.status(plan_id).blockers]


def assert_holds_nothing(bench, plan_id):
    assert bench.client.status(plan_id).in_flight == 0
    assert bench.redis.keys("executor:lock:*") + bench.redis.keys("executor:waiters:*") == []
    assert bench.client.replay(plan_id).differences == []
