"""Builds plans, stages and steps with few words, and lists a Task's events."""

from secrets import token_hex

NOTHING = {"type": "wait", "duration": 0}
QUICK_RETRY = {"max_retries": 3, "delay": "20ms"}


def stage(name, *steps, **keys):
    return {"name": name, "steps": list(steps) or [NOTHING], **keys}


def plan(*stages, tenants=1, **keys):
    """Returns a plan. `tenants` is a list, or the number of tenants to name t0, t1 and so on."""
    listed = [f"t{number}" for number in range(tenants)] if isinstance(tenants, int) else tenants
    name = f"plan-{token_hex(3)}"
    return {
        "name": name,
        "version": "2",
        "tenants": listed,
        "stages": list(stages) or [stage("only")],
        **keys,
    }


def post(target, name, **keys):
    """Returns an `http` step that posts to /NAME/TENANT on the target."""
    return {
        "type": "http",
        "method": "POST",
        "url": f"{target.url}/{name}/{{{{ tenant.id }}}}",
        "timeout": 100,
        **keys,
    }


def event_types(client, plan_id, tenant="t0"):
    return [event.type for event in client.events(plan_id) if event.tenant == tenant]


SECRET = 's3cr3t/+ "key"'
