"""How a gate asks Prometheus, and what it makes of odd answers."""

import json
from base64 import b64encode
from dataclasses import replace

import pytest

from executor.templates.secrets import Secrets
from tests.support.bench import probe
from tests.support.gates import BROKEN, refusal, success
from tests.support.plans import SECRET
from tests.support.target import HANG_UP, Reply


def give_secrets(bench, on_demand=False, **secrets):
    environment = {f"EXECUTOR_SECRET_{name}": value for name, value in secrets.items()}
    bench.runner = replace(bench.runner, secrets=Secrets(environment), on_demand=on_demand)


@pytest.mark.parametrize(
    ("suffix", "path"),
    [
        ("/", "/api/v1/query"),
        ("/prometheus", "/prometheus/api/v1/query"),
        ("/api/v1/query", "/api/v1/query"),
        ("/thanos/api/v1/?dedup=true", "/thanos/api/v1/query?dedup=true"),
    ],
)
def test_the_query_is_posted_as_a_form_to_any_spelling_of_the_url(rollout, target, suffix, path):
    rollout.start(gate={"url": target.url + suffix})

    assert rollout.look().gates[0].status == "passing"
    seen = {(seen.method, seen.path, seen.headers["content-type"]) for seen in target.seen}
    assert seen == {("POST", path, "application/x-www-form-urlencoded")}


def test_an_answer_that_cannot_be_read_never_passes_or_fails(rollout):
    rollout.start(gate={"no_data": "fail"})
    unreadable = [
        (HANG_UP, "/api/v1/query: "),
        (Reply(401, b"no"), "answered 401"),
        (Reply(302, b"", {"Location": "/login"}), "answered 302"),
        (Reply(200, b"<html>"), "answered 200, but not as Prometheus does"),
        (Reply(200, []), "but not as Prometheus does"),
        (success("vector", None), "but not as Prometheus does"),
        (success("vector", [{"metric": {}, "value": [1, "many"]}]), "but not as Prometheus does"),
        (success("vector", [{"metric": {}, "histogram": [1, {}]}]), "gives histograms"),
        (success("matrix", []), "gives a range vector"),
        (refusal("many-to-many " * 1000, 422), "Prometheus refuses the query: many-to-many"),
        (refusal("timed out", 503), "answered 503: timed out"),
    ]
    for rollout.prometheus.reply, words in unreadable:
        (gate,) = rollout.look().gates
        assert (gate.status, words in gate.detail, len(gate.detail) < 400) == ("no_data", True, True), (
            gate.detail
        )

    assert rollout.end_bake().status == "PAUSED"


@pytest.mark.parametrize(
    ("notes", "status"),
    [
        ({"warnings": ["a store is down"]}, "no_data"),
        ({"warnings": ["PromQL info: metric might not be a counter"]}, "passing"),
        ({"infos": ["metric might not be a counter"]}, "passing"),
    ],
)
def test_a_warning_counts_as_missing_data_but_a_hint_does_not(rollout, notes, status):
    rollout.start()
    rollout.prometheus.reply = success("scalar", [1, "0"], **notes)

    assert rollout.look().gates[0].status == status


def test_credentials_are_sent_and_never_stored_or_logged(rollout, target, caplog):
    caplog.set_level("INFO")
    give_secrets(rollout.bench, TOKEN=SECRET)
    rollout.bench.probes["sign in"] = lambda _: {"key": "key-from-before"}
    gate = {
        "url": target.url + "/?key={{ secret('TOKEN') }}",
        "auth": {"basic": {"user": "gates", "password": "{{ secret('TOKEN') }}"}},
        "headers": {"X-Plan": "{{ plan.version }}", "X-Key": "{{ steps.login.key }}"},
    }
    rollout.start(gate=gate, before=[probe("sign in", id="login", sensitive=True)])
    login = b64encode(f"gates:{SECRET}".encode()).decode()
    rollout.prometheus.reply = refusal(f"{SECRET} in Basic {login} with key-from-before", 403)

    view = rollout.end_bake()

    headers = target.seen[0].headers
    assert (headers["authorization"], headers["x-plan"], headers["x-key"]) == (
        f"Basic {login}",
        "2",
        "key-from-before",
    )
    shown = f"{view} {list(rollout.client.events(rollout.id))} {caplog.text}"
    assert "answered 403: [secret]" in shown
    assert [text for text in ("s3cr3t", login[8:24], "key-from-before") if text in shown] == []


def test_a_missing_secret_holds_the_wave(rollout):
    rollout.start(gate={"auth": {"bearer": "{{ secret('TOKEN') }}"}, "no_data": "pass"})

    view = rollout.end_bake()

    assert (view.status, "EXECUTOR_SECRET_TOKEN is not set" in view.gates[0].detail) == ("PAUSED", True)


def test_an_on_demand_worker_without_the_secret_leaves_the_look_to_another(rollout):
    rollout.start(gate={"auth": {"bearer": "{{ secret('TOKEN') }}"}})
    give_secrets(rollout.bench, on_demand=True)

    view = rollout.look()
    assert "a worker that has EXECUTOR_SECRET_TOKEN, for its gates" in view.waiting_for
    assert view.gates[0].status == "waiting"

    give_secrets(rollout.bench, TOKEN="abcdefgh")
    assert rollout.look().gates[0].status == "passing"


@pytest.fixture
def services(target, monkeypatch):
    addresses = [f"{target.url}/down", f"{target.url}/up"]
    monkeypatch.setenv("EXECUTOR_SERVICES", json.dumps({"metrics": {"addresses": addresses}}))


def test_a_service_is_asked_at_its_next_instance_if_one_is_down(services, rollout, target):
    target.forget()
    target.on("/down", Reply(502))
    target.on("/up/mimir/api/v1/query", success("scalar", [1, "0"]))
    rollout.start(gate={"url": None, "service": "metrics", "path": "/mimir"})

    assert rollout.look().gates[0].status == "passing"


def test_there_is_one_query_for_each_rendering_and_its_answer_is_its_tenants(rollout, target):
    tenants = [
        {"id": f"t{number}", "region": region} for number, region in enumerate(["eu", "eu", "us", "ap"])
    ]
    query = 'sum(rate(errors{region="{{ tenant.region }}"}[{{ vars.range }}]))'
    waves = [{"name": "canary", "size": 3, "bake": "1h"}]
    rollout.prometheus.values = {None: 0}
    rollout.start(tenants, {"query": query}, vars={"range": "1ms"}, waves=waves)

    assert rollout.look().gates[0].detail == "3 tenants within bounds"
    assert rollout.prometheus.queries == [
        f'sum(rate(errors{{region="{name}"}}[1ms]))' for name in ("eu", "us")
    ]

    target.on("/", lambda seen: refusal("no") if b"eu" in seen.body else success("scalar", [1, str(BROKEN)]))
    (gate,) = rollout.look().gates
    assert (gate.status, [worst.tenant for worst in gate.worst]) == ("failed", ["t2"])
