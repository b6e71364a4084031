"""Short ways to write a plan."""

from secrets import token_hex

NOTHING = {"type": "wait", "duration": 0}
QUICK_RETRY = {"max_retries": 3, "delay": "20ms"}


def stage(name, *steps, **keys):
    return {"name": name, "steps": list(steps) or [NOTHING], **keys}


def plan(*stages, tenants=1, **keys):
    """`tenants` is a list, or how many of t0, t1, ... there are."""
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
    """A request to /NAME/TENANT."""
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
