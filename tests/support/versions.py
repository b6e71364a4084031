"""Plans of one name in several versions, and what the ledger has on record of them."""

from tests.support.bench import probe
from tests.support.plans import plan, stage


def release(version, name="schema", *more, **keys):
    """Returns a plan that writes its version, and then runs the probe `check` and `more`."""
    write = {"type": "redis_write", "key": name + ":{{ tenant.id }}", "value": "{{ plan.version }}"}
    stages = [stage("write", write), stage("check", probe("check", reads=True), *more)]
    return plan(*stages, name=name, version=version, **keys)


def versions(client, name="schema"):
    """Returns each tenant's version and state, after checking that the counts agree."""
    rows = client.versions(name)
    counted = {
        (count.version, state): number
        for spread in client.version_counts(name)
        for count in spread.versions
        for state, number in count.model_dump(exclude={"version"}).items()
        if number
    }
    pairs = [(row.version, row.state) for row in rows]
    assert counted == {pair: pairs.count(pair) for pair in pairs}
    return {row.tenant: (row.version, row.state) for row in rows}
