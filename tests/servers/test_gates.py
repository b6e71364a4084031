"""Gates against a real Prometheus, with real workers."""

import time
from secrets import token_hex

import pytest

from examples.prometheus import prometheus
from executor.gates.query import read_query
from executor.templates.promql import escaped
from tests.support.plans import plan, stage
from tests.support.target import Reply, Target
from tests.support.waiting import until

RATIO = "sum by (tenant) (rate(errors_total[1s])) / sum by (tenant) (rate(requests_total[1s]))"


class Fleet:
    """Tenants that export metrics. A plan's change sets a tenant's share of errors to `after`."""

    def __init__(self, target):
        self.target, self.server = target, None
        self.shares, self.counters, self.frozen_at, self.after = {}, {}, {}, {}
        target.on("/metrics", self._metrics)
        target.on("/change", lambda seen: self._change(seen.body.decode()))

    def add(self, count, share=0.01, after=0.01, name="t"):
        """Returns new tenants, once Prometheus has a second's samples of them."""
        batch = token_hex(3)
        tenants = [f"{batch}-{name}{number}" for number in range(count)]
        self.after = dict.fromkeys(tenants, after)
        self.shares, self.counters = dict.fromkeys(tenants, share), {}
        self.wait_for(f'error_share{{tenant=~"{batch}.*"}} offset 1500ms')
        return tenants

    def wait_for(self, query):
        until(lambda: self.server.query(query))

    def plan(self, tenants, gate, **keys):
        change = {
            "type": "http",
            "method": "POST",
            "url": f"{self.target.url}/change",
            "body": "{{ tenant.id }}",
        }
        undo = {**change, "url": f"{self.target.url}/undo"}
        gate = {"name": "errors", "url": self.server.url, "interval": "200ms", **gate}
        return plan(stage("change", change, rollback=[undo]), tenants=tenants, gates=[gate], **keys)

    def _change(self, tenant):
        after = self.after[tenant]
        if after == "vanishes":
            self.shares = {other: share for other, share in self.shares.items() if other != tenant}
        elif after == "freezes":
            # Prometheus does not mark a series as stale if its samples bring their own times.
            self.frozen_at[tenant] = round(time.time() * 1000)
        else:
            self.shares = {**self.shares, tenant: after}
        return Reply()

    def _metrics(self, _):
        lines = []
        for tenant, share in self.shares.items():
            requests, errors = self.counters.get(tenant, (0, 0))
            self.counters[tenant] = requests, errors = requests + 100, errors + 100 * share
            label = '{tenant="' + escaped(tenant) + '"}'
            if tenant not in self.frozen_at:
                lines += [f"requests_total{label} {requests}", f"errors_total{label} {errors}"]
                lines.append(f"error_share{label} {share}")
            lines.append(
                f"pushed_share{label} {share} {self.frozen_at.get(tenant, round(time.time() * 1000))}"
            )
        return Reply(
            body="".join(f"{line}\n" for line in lines).encode(), headers={"Content-Type": "text/plain"}
        )


@pytest.fixture(scope="module")
def fleet():
    with Target() as target:
        fleet = Fleet(target)
        with prometheus([target.url], scrape_interval=0.2) as fleet.server:
            yield fleet


def ended(client, plan_id):
    """Unlike `wait`, this outlasts a hold. On a busy machine a scrape may time out, and leave a gap."""
    return until(lambda: (view := client.status(plan_id)).status.ended and view)


def test_a_change_that_raises_errors_is_stopped_in_the_canary_and_undone(fleet, client):
    tenants, waves = fleet.add(6, after=0.31), [{"name": "canary", "size": 2, "bake": "1h"}]
    spec = fleet.plan(
        tenants, {"query": RATIO, "max": 0.02, "no_data": "pass"}, waves=waves, on_failure="rollback_all"
    )

    view = client.run(spec)

    (gate,) = view.gates
    assert (view.status, view.counts) == ("ROLLED_BACK", {"ROLLED_BACK": 2, "CANCELLED": 4})
    assert (gate.status, gate.value, gate.worst[0].tenant in tenants[:2]) == (
        "failed",
        pytest.approx(0.31),
        True,
    )
    assert client.replay(view.id).differences == []


@pytest.mark.parametrize("settings", [{"lease_seconds": 2}])
def test_a_fix_is_not_blamed_for_earlier_errors_and_outlives_its_worker(fleet, client, start_worker):
    tenants, waves = fleet.add(4, share=0.31), [{"name": "canary", "size": 2, "bake": "2s"}]
    gates = [{"query": RATIO}, {"name": "gauge", "query": "error_share"}]
    spec = fleet.plan(tenants, {"max": 0.02, **gates[0]}, waves=waves)
    spec["gates"].append({**spec["gates"][0], **gates[1]})
    first = start_worker(pool="threads")
    plan_id = client.submit(spec).id
    until(lambda: client.status(plan_id).counts.get("COMPLETED"))

    first.kill()
    start_worker(pool="threads")

    assert ended(client, plan_id).status == "COMPLETED"
    assert max(look.value or 0 for gate in client.gates(plan_id) for look in gate.looks) < 0.02


def test_a_tenant_that_dies_holds_the_wave_until_a_person_approves(fleet, client, start_worker):
    start_worker(pool="threads")
    vanishing, freezing, sound = tenants = fleet.add(3)
    fleet.after |= {vanishing: "vanishes", freezing: "freezes"}
    spec = fleet.plan(tenants, {"query": "pushed_share", "max": 0.02, "stale_after": "2s"})
    spec["gates"].append({**spec["gates"][0], "name": "gauge", "query": "error_share"})
    plan_id = client.submit(spec).id

    expected = [f"no recent sample of {vanishing}, {freezing}", f"no series for {vanishing}, {freezing}"]
    until(lambda: [gate.detail.rpartition("; ")[2] for gate in client.status(plan_id).gates] == expected)
    until(lambda: client.status(plan_id).needs_person)

    assert fleet.server.query(f'pushed_share{{tenant="{freezing}"}}')
    assert client.approve(plan_id, reason=f"{sound} is enough", wait=True).status == "COMPLETED"


@pytest.mark.parametrize(("after", "status"), [(0.03, "passing"), (0.06, "failed")])
def test_compare_passes_a_fleet_wide_rise_and_fails_the_changes_own(
    fleet, client, start_worker, after, status
):
    start_worker(pool="threads")
    tenants = fleet.add(20, after=after)
    waves = [{"name": "canary", "size": 6, "shuffle": True, "bake": "2s"}, {"name": "rest", "approve": True}]
    rise = {"type": "http", "method": "POST", "url": f"{fleet.target.url}/rise"}

    def raise_all(_):
        fleet.shares = {tenant: max(share, 0.03) for tenant, share in fleet.shares.items()}
        return Reply()

    fleet.target.on("/rise", raise_all)
    spec = fleet.plan(tenants, {"query": RATIO, "compare": {"margin": "25%"}}, waves=waves)
    spec["stages"][0]["steps"].insert(0, rise)
    plan_id = client.submit(spec).id

    until(lambda: client.status(plan_id).waves[0].state == "ended")
    (gate,) = client.status(plan_id).gates

    assert (gate.status, gate.comparison.controls) == (status, 14)


def test_a_tenants_text_selects_that_tenant_alone(fleet, client, start_worker):
    start_worker(pool="threads")
    odd, other = fleet.add(2, name="\"} or {x='\\|.*")
    fleet.shares = {odd: 0.01, other: 0.9}
    query = "max(error_share{tenant=~\"{{ tenant.id }}\"} + error_share{tenant='{{ tenant.id }}'})"

    view = ended(client, client.submit(fleet.plan([odd], {"query": query, "max": 0.05})).id)

    assert (view.status, view.gates[0].worst[0].tenant, view.gates[0].value) == ("COMPLETED", odd, 0.02)


@pytest.mark.parametrize(
    "query",
    [
        RATIO,
        "max_over_time(error_share[2s:500ms]) / error_share offset 1s",
        r'label_replace(up{job=~`\w+`, instance!="\""}, "tenant", "$1", "job", "(.*)") # a "comment',
        '{__name__="up"} and on () count(label_join(up, "tenant", "-", "job", "instance"))',
    ],
)
def test_prometheus_tells_the_ages_of_any_querys_samples(fleet, query):
    if not fleet.shares:
        fleet.add(1)

    ages = fleet.server.query(read_query(query).ages_query("tenant", newest=True))

    assert any("tenant" in series["metric"] for series in ages)
    assert all(0 <= float(series["value"][1]) < 60 for series in ages)
