import json
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest
from celery import Celery

from executor import BadInput, Client, NotFound, Refused
from executor.access import audit_log
from executor.access.audit import Act, EntryPoint, hash_of
from executor.api import refusals
from executor.ledger.celery_names import celery_id
from tests.support.api import change, schedule
from tests.support.cli import as_json, typed
from tests.support.plans import plan
from tests.support.waiting import until
from tests.support.web import Api, Visitor

LOG = "executor:audit"


def story(client, *keys):
    keys = keys or ("door", "action", "outcome")
    return [" ".join(str(getattr(entry, key)) for key in keys) for entry in client.audit.entries()]


@pytest.fixture
def entries(client, redis):
    """Five, as Redis has them."""
    for number in range(5):
        client.tokens.create(f"t{number}", "viewer")
    return redis.xrange(LOG)


def rewrite(redis, entries):
    redis.delete(LOG)
    for id, fields in entries:
        redis.xadd(LOG, fields, id)


def test_each_action_through_each_entry_point_is_on_record_with_the_refusals(api, api_for, visitor, bench):
    viewer, limited, client = api_for("viewer", "guest"), api_for(name="eu", tenants="eu-*"), bench.client
    id = api.post("/plans", change())["id"]
    typed(f"pause {id} --reason 'a spike'")
    visitor.post(f"/plans/{id}/resume")
    with pytest.raises(Refused):
        client.approve(id)
    viewer.post(f"/plans/{id}/cancel", status=403)
    Api(api.url, "guess").post(f"/plans/{id}/cancel", status=401)
    limited.post("/plans", change(), 403)
    api.post(f"/plans/{id}/cancel", {"tenant": "t0"}, 422)
    visitor.post(f"/plans/{id}/cancel", csrf="forged")
    viewer.get("/audit", 403)
    viewer.get("/plans")

    entries = client.audit.entries()[4:]
    assert [
        (entry.door, entry.action, entry.outcome, entry.by if ":" in entry.by else "-") for entry in entries
    ] == [
        ("http", "submit", "done", "token:ci"),
        ("cli", "pause", "done", "-"),
        ("dashboard", "resume", "done", "token:ci"),
        ("python", "approve", "refused", "-"),
        ("http", "cancel", "denied", "token:guest"),
        ("http", "cancel", "denied", "-"),
        ("http", "submit", "denied", "token:eu"),
        ("http", "cancel", "invalid", "token:ci"),
        ("dashboard", "cancel", "denied", "token:ci"),
        ("http", "audit", "denied", "token:guest"),
    ]
    assert {entry.target for entry in entries[:6]} == {id}
    assert (entries[1].details, entries[5].by) == ({"reason": "a spike"}, "anonymous")
    assert api_for("admin").all("/audit", "number", limit=4) == list(range(15, 0, -1))
    assert "a spike" in typed("audit")


def test_what_comes_through_celery_is_on_record(client, start_worker, redis_server):
    start_worker(pool="threads")
    spec = plan({"name": "a", "steps": [{"type": "wait", "duration": 600}]})

    with Celery(broker=redis_server.url, backend=redis_server.url) as other:
        for _ in range(2):
            other.send_task("executor.submit_plan", [spec], queue="executor.control")
            spec = {**spec, "stages": []}

        until(lambda: sorted(story(client)) == ["celery submit done", "celery submit invalid"])
        added = other.send_task("executor.schedule.put", [schedule(name="nightly")], queue="executor.control")
        schedule_id = added.get(60)
        paused = other.send_task(
            "executor.schedule.pause", ["nightly"], {"reason": "why"}, queue="executor.control"
        )
        assert paused.get(60) == [schedule_id]

    entries = client.audit.entries()
    assert {(entry.outcome, entry.target) for entry in entries[:2]} == {
        ("done", client.plans()[0].id),
        ("invalid", None),
    }
    assert all("key" not in entry.details and entry.by.startswith("celery:") for entry in entries)
    assert [(entry.action, entry.target, entry.details) for entry in entries[2:]] == [
        ("schedule.add", schedule_id, {"request": added.id}),
        ("schedule.pause", schedule_id, {"request": paused.id, "reason": "why"}),
    ]


def test_verify_prints_the_last_hash_which_anyone_can_work_out(entries):
    hashes = [sha256(fields["entry"].encode()).hexdigest() for _, fields in entries]

    assert hashes[-1] in typed("audit --verify").splitlines()
    assert [json.loads(fields["entry"])["value"]["previous"] for _, fields in entries] == ["", *hashes[:-1]]
    assert as_json(f"audit --against {hashes[2]}")["intact"]
    with pytest.raises(BadInput, match="64"):
        typed(f"audit --against {hashes[2][:12]}")


@pytest.mark.parametrize("at", [0, 2, 4])
@pytest.mark.parametrize("harm", ["missing", "edited", "edited and hashed", "garbled", "repeated"])
def test_verify_finds_an_entry_that_is_edited_or_missing(entries, redis, harm, at):
    id, fields = entries[at]
    text = "\x00" if harm == "garbled" else fields["entry"].replace("viewer", "admin")
    entries[at] = id, {**fields, "entry": text, **({"hash": hash_of(text)} if "hashed" in harm else {})}
    if harm == "missing":
        del entries[at]
    if harm == "repeated":
        entries[at] = id, entries[at - 1][1]
    rewrite(redis, entries)

    said = typed("audit --verify", code=1).lower()

    assert f"entry {at + 1}" in said or harm == "repeated"
    typed("token create later --role viewer")
    typed("audit --verify", code=1)


def test_only_a_hash_that_was_kept_finds_a_whole_new_chain(entries, redis, client):
    redis.delete(LOG)
    assert client.audit.verify().faults == ["Entries 1 to 5 are missing."]

    redis.delete(f"{LOG}:head")
    client.tokens.revoke("t0")

    assert client.audit.verify().intact
    assert "was rewritten" in typed(f"audit --against {entries[-1][1]['hash']}", code=1)


def test_clients_that_act_at_once_make_one_chain(client):
    def act(name):
        with Client() as own:
            for number in range(15):
                own.tokens.create(f"{name}{number}", "viewer")
                assert own.audit.verify().intact

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(act, "abcd"))

    assert (client.audit.verify().entries, len(set(story(client, "target")))) == (60, 60)


def test_an_action_whose_process_died_is_on_record_as_unknown(bench, monkeypatch):
    bench.system.audit.begin(Act("someone", EntryPoint.CLI, "rollback", "plan"))
    assert story(bench.client) == []

    monkeypatch.setattr(audit_log, "_OVERDUE_SECONDS", 0)

    assert story(bench.client) == story(bench.client) == ["cli rollback unknown"]


@pytest.mark.parametrize("settings", [{"audit_ttl": "1d"}])
def test_entries_that_have_expired_are_not_missing(entries, redis, client):
    rewrite(redis, [(f"1-{at + 1}" if at < 3 else id, fields) for at, (id, fields) in enumerate(entries)])

    client.tokens.revoke("t0")

    assert (story(client, "number"), client.audit.verify().intact) == (["4", "5", "6"], True)


def test_a_full_redis_still_records_a_refusal(api, client, redis):
    redis.config_set("maxmemory", 1)

    api.post("/plans", change(), 429)

    assert story(client)[-1] == "http submit refused"


def test_strangers_cannot_fill_the_log(server, client, monkeypatch):
    monkeypatch.setattr(refusals, "_OF_STRANGERS", 2)
    for _ in range(5):
        Api(server.url).post("/plans/" + "x" * 5000 + "/cancel", status=401)
    monkeypatch.setattr(refusals, "_OF_STRANGERS", 100)

    Visitor(server.url).post("/sign-in", token="guess")

    entries = client.audit.entries()
    assert [entry.details.get("unrecorded_before") for entry in entries] == [None, None, 3]
    assert len(entries[0].target) == 1000


def test_credentials_stay_out_of_it(api, client):
    url = "https://bob:hunter2@x.test:port/?key=hunter3"

    with pytest.raises(NotFound):
        client.tokens.revoke(api.token)
    api.post("/plans", plan({"name": "a", "steps": [{"type": "http", "url": url}]}), 422)
    api.post("/plans/x/pause", {"reason": url.partition("?")[0]}, 404)

    log = typed("audit --json")
    assert ("stages[0].steps[0].url" in log, api.token in log, "hunter" in log) == (True, False, False)


def test_a_revoke_is_on_record_once_and_as_refused_if_it_cancels_nothing(bench, monkeypatch):
    from workers import revoke

    monkeypatch.setattr(revoke, "lazy", bench.client._system)
    bench.fail("switch")
    id = bench.submit(change())
    bench.run(old := bench.take()[0])
    bench.client.retry(id)

    for stage_message in (old, *bench.take() * 2):
        revoke._cancel(celery_id(stage_message), terminate=False)

    assert story(bench.client)[1:] == ["celery cancel refused", "celery cancel done"]


def test_a_subscription_is_on_record_when_it_is_made(client):
    for _ in range(2):
        client.subscribe("mine")

    assert story(client) == ["python subscription.create done"]
