"""Stands in for Prometheus, and takes gated plans through their looks on the `bench`."""

import time
from urllib.parse import parse_qs

import pytest

from executor.domain.outcomes import Wait
from executor.gates.query import AGE_LABEL
from tests.support.bench import probe
from tests.support.plans import plan, stage
from tests.support.target import Reply
from tests.support.waiting import until

HEALTHY, BROKEN = 0.01, 0.31


def success(kind, result, **more):
    return Reply(body={"status": "success", "data": {"resultType": kind, "result": result}, **more})


def refusal(error, status=400):
    return Reply(status, {"status": "error", "errorType": "bad_data", "error": error})


class FakePrometheus:
    """Has one fresh series for each tenant in `values`. The key None is a series without the label."""

    def __init__(self, target):
        self.target, self.url = target, target.url
        self.values = dict.fromkeys((f"t{number}" for number in range(30)), HEALTHY)
        # The values at any time before the one that it last told, and by how many seconds its clock is ahead.
        self.earlier, self.told, self.ahead = dict(self.values), 0, 0
        # If set, this is the answer to everything.
        self.reply = None
        target.on("/", self._answer)

    @property
    def queries(self):
        """The gates' own queries so far."""
        asked = (parse_qs(seen.body.decode())["query"][0] for seen in self.target.seen)
        return [query for query in asked if AGE_LABEL not in query]

    def _answer(self, seen):
        if self.reply:
            return self.reply
        form = {key: value for key, (value,) in parse_qs(seen.body.decode()).items()}
        now = time.time() + self.ahead
        if form["query"] == "time()":
            self.told = round(now, 3)
            return success("scalar", [self.told, str(self.told)])
        if "end" in form:
            ago = self.told - float(form["end"])
            values = self.values if ago == 0 else self.earlier if 0 < ago < 3600 else {}
            return success(
                "matrix", [_series(key, values=[[now, str(value)]]) for key, value in values.items()]
            )
        values = dict.fromkeys(self.values, 0) if AGE_LABEL in form["query"] else self.values
        return success("vector", [_series(key, value=[now, str(value)]) for key, value in values.items()])


def _series(tenant, **data):
    return {"metric": {} if tenant is None else {"tenant": tenant}, **data}


class Rollout:
    """One gated plan. Its bakes and intervals are so long that only the test ends them."""

    def __init__(self, bench, prometheus):
        self.bench, self.client, self.prometheus = bench, bench.client, prometheus
        self.id = None

    def gate(self, **keys):
        basics = {"name": "errors", "url": self.prometheus.url, "query": "rate(errors[1ms])", "max": 0.02}
        gate = {**basics, "interval": "10m", **keys}
        return {key: value for key, value in gate.items() if value is not None}

    def start(self, tenants=4, gate=None, **keys):
        """Submits the plan and changes its canary, which is t0 and t1."""
        waves = [{"name": "canary", "size": 2, "bake": "1h"}, {"name": "rest", "bake": "1h"}]
        change = stage("change", probe("change"), rollback=[probe("undo")])
        keys = {"waves": waves, "gates": [self.gate(**gate or {})], **keys}
        self.bench.serve()
        self.id = self.bench.ended(plan(change, tenants=tenants, **keys))
        return self.view

    def delay(self, tenant):
        """Keeps the tenant in its stage until the probes are cleared."""
        self.bench.probes["change"] = lambda context: (
            Wait(600, "it") if context.tenant["id"] == tenant else None
        )

    def look(self, times=1):
        for _ in range(times):
            # The query reaches one millisecond back.
            self._pass_millis(2)
            self.bench.wake()
            self.bench.drain()
        return self.view

    def _pass_millis(self, millis):
        now = self.bench.system.connection.now
        end = now() + millis
        until(lambda: now() >= end)

    def end_bake(self):
        self.bench.redis.hincrby(f"executor:plan:{self.id}", "last_end", -3_600_000)
        return self.look()

    @property
    def view(self):
        return self.client.status(self.id)

    @property
    def changed(self):
        return [context.tenant["id"] for name, context in self.bench.calls if name == "change"]

    def events(self, type):
        return [event for event in self.client.events(self.id) if event.type == type]


@pytest.fixture
def prometheus(target):
    return FakePrometheus(target)


@pytest.fixture
def rollout(bench, prometheus):
    yield Rollout(bench, prometheus)
    for view in bench.client.plans():
        assert bench.client.replay(view.id).differences == []
