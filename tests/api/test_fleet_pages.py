"""The Versions page, the search, the Tasks filter and a tenant's history."""

import re
from html import unescape
from urllib.parse import urlencode

import pytest

from executor import NotFound
from executor.access import search
from tests.support.api import change
from tests.support.bench import end_retention, sweep
from tests.support.cli import executor
from tests.support.versions import release
from tests.support.web import Visitor

FLEET = ["initech-ap-1014", "initech-eu-2001", "Globex-10140", "ÄRZTE-köln", "a*[b]\\", "acme"]


def visitor_of(api):
    return Visitor(api.url, api.token)


def listed(visitor, path):
    """Returns the tenants to which a page links, and the address of the next page."""
    answer = visitor.get(path)
    assert answer.status_code == 200, answer.text
    following = re.search(r'href="([^"]+)">Next page', answer.text)
    names = re.findall(r'class="name" href="/(?:tenant\?|tasks/)[^"]+">([^<]+)<', answer.text)
    return list(map(unescape, names)), following and unescape(following[1])


def found(visitor, text):
    """Returns where a search leads, or the tenants that it lists, or None."""
    path = f"/search?{urlencode({'q': text})}"
    answer = visitor.get(path)
    return None if answer.status_code == 404 else answer.headers.get("Location") or listed(visitor, path)[0]


def page_of(tenant):
    return f"/tenant?{urlencode({'id': tenant})}"


def test_a_first_rollout_is_not_shown_as_finished_and_every_kind_of_straggler_is_listed(visitor, bench):
    fleet = [f"t{number}" for number in range(250)]
    bench.client.record("schema", "41", fleet[:150])
    bench.client.record("other", "1", fleet)
    bench.fail("check", "t2")
    second = bench.ended(release("42", tenants=3, max_failures="100%"))
    bench.submit(release("42", tenants=["t3"]))
    bench.run(bench.take()[0])
    path = "/versions/tenants?name=schema"

    assert (
        "schema 2 of 250 tenants at version 42 (0.8%) · 148 behind "
        "2 at version 42 1 changing 1 partial 146 at 41 100 with no record"
    ) in visitor.text("/versions")
    first, following = listed(visitor, path)
    assert first + listed(visitor, following)[0] == sorted(fleet[2:150])
    assert "executor run FILE --behind" in visitor.text(path)
    assert listed(visitor, f"{path}&show=none") == (fleet[150:], None)
    assert listed(visitor, f"{path}&show=changing")[0] == ["t3"]
    assert listed(visitor, f"{path}&version=42")[0] == ["t0", "t1"]
    assert f"t2 41 Partial {second} of version 42, left half-way" in visitor.text(f"{path}&show=partial")
    assert "schema 41 Behind" in visitor.text(page_of("t9"))
    assert f'href="/plans/{second}"' in visitor.get(f"{path}&show=partial").text
    assert [visitor.get(bad).status_code for bad in (f"{path}&show=x", f"{path}x")] == [422, 404]


def test_the_overview_sends_redis_the_same_commands_for_any_number_of_tenants(visitor, bench):
    def commands_for(count):
        bench.client.record("schema", "1", [f"t{number}" for number in range(count)])
        bench.redis.config_resetstat()
        assert f"{count:,} of {count:,} tenant" in visitor.text("/versions")
        return {name: stats["calls"] for name, stats in bench.redis.info("commandstats").items()}

    commands_for(1)

    assert commands_for(10) == commands_for(3000)


@pytest.mark.parametrize("name", ["..", "a/../b?c=d#e", '<b>"x"</b>'])
def test_an_odd_name_stays_text_and_its_links_work(visitor, client, name):
    client.record(name, name, [name])

    for path in ("/versions", page_of(name)):
        page = visitor.get(path).text
        assert '<b>"x"' not in page
        for link in {*map(unescape, re.findall(r'href="(/versions/[^"]+)"', page))} or pytest.fail(path):
            assert f"Versions {name} 1 of 1 tenant at version {name}" in visitor.text(link)


def test_a_search_matches_parts_in_any_case(visitor, bench):
    id = bench.submit(change(FLEET, name="Gateway-Switch"), hold=True)
    bench.client.record("schema", "1", ["only-recorded", *(f"acme-{number}" for number in range(60))])

    assert found(visitor, "INITECH-AP-1014") == found(visitor, "p-1014") == page_of("initech-ap-1014")
    assert found(visitor, "1014") == ["Globex-10140", "initech-ap-1014"]
    assert found(visitor, "initech") == FLEET[:2]
    assert found(visitor, "ärzte-KÖ") == found(visitor, "A\u0308") == page_of("ÄRZTE-köln")
    assert found(visitor, "*") == found(visitor, "[B]\\") == page_of("a*[b]\\")
    assert found(visitor, "RECORDED") == page_of("only-recorded")
    assert found(visitor, "ACME") == page_of("acme")
    assert found(visitor, "y-sw") == found(visitor, id[:8]) == f"/plans/{id}"
    assert (found(visitor, "?"), found(visitor, "x" * 5000)) == (None, None)
    assert found(visitor, "acm") == ["acme", *(f"acme-{number}" for number in range(49))]
    assert "There are more" in visitor.text("/search?q=acm")
    with pytest.raises(NotFound, match=r"Did you mean 'initech-ap-1014', 'initech-eu-2001'\?"):
        bench.client.tenant("Initech")


@pytest.mark.parametrize("limit", [{"tenants": ["eu-*"]}, {"queues": ["eu"]}, {"account": "shop"}])
def test_no_page_tells_of_a_tenant_or_a_name_outside_the_limits(api_for, bench, limit):
    bench.serve("eu", "us")
    for name, tenants in {"ours": ["eu-1", "eu-2"], "few": ["eu-1"], "hidden": ["us-1"]}.items():
        region = tenants[0][:2]
        submitter = "shop" if region == "eu" else "other"
        bench.submit(release("1", name, tenants=tenants, queue=region), submitter=submitter)
    bench.drain()
    limited = api_for("viewer", **limit)
    visitor = visitor_of(limited)

    for _ in ("live", "archived"):
        overview = visitor.text("/versions")
        assert ("few 1 of 2 tenants" in overview, "hidden" in overview) == (True, False)
        assert listed(visitor, "/versions/tenants?name=few")[0] == ["eu-2"]
        assert visitor.get("/versions/tenants?name=hidden").status_code == 404
        assert [found(visitor, text) for text in ("-1", "US", "hidd")] == [page_of("eu-1"), None, None]
        assert "us-1" not in limited.get("/tenants/1", 404)["detail"]
        limited.get("/tenants/us-1", 404)
        history = limited.get("/tenants/eu-2")["history"]
        assert [(entry["plan_name"], entry["archive_file"]) for entry in history] == [("ours", None)]
        bench.client.archive()
        sweep(bench)


@pytest.mark.parametrize("most_looked_up", [2, 1000])
def test_the_tasks_list_is_filtered_by_a_part_of_the_tenant(visitor, api, bench, monkeypatch, most_looked_up):
    monkeypatch.setattr(search, "_MOST_LOOKED_UP", most_looked_up)
    bench.fail("switch", "Globex-10140")
    id = bench.ended(change(FLEET))
    path = f"/plans/{id}/tasks"

    assert listed(visitor, f"{path}?match=INITECH")[0] == FLEET[:2]
    assert listed(visitor, f"{path}?match=1014&status=FAILED")[0] == ["Globex-10140"]
    assert api.all(path, "tenant", match="1014", limit=1) == [FLEET[0], FLEET[2]]
    assert api.all(path, "tenant", match="-", limit=3) == FLEET[:4]
    assert bench.client.tasks(id, match="nobody") == []


def test_a_cancelled_tenant_says_if_it_is_untouched_and_a_dropped_one_that_it_was_fixed(visitor, bench):
    bench.fail("check", "t0")
    id = bench.submit(release("1", tenants=3, max_concurrency=1, max_failures="100%"))
    for _ in range(3):
        bench.run(bench.take()[0])
    bench.client.cancel(id)
    bench.drain()
    bench.client.drop(f"{id}-0", reason="patched over ssh")

    failed, begun, untouched = re.split(r"\bt[12]\b", visitor.text(f"/plans/{id}/tasks"))

    assert "Fixed by hand : patched over ssh" in failed
    assert ("Cancelled" in begun, "Untouched" in begun, "Untouched" in untouched) == (True, False, True)
    assert "Tenants that were cancelled" in visitor.text(f"/plans/{id}/tasks?code=CANCELLED")


def test_a_history_is_in_order_of_effect_and_outlasts_the_archive(visitor, api, bench):
    client = bench.client
    undone = bench.ended(release("1", "undone"))
    late = bench.submit(release("1", "late"), hold=True)
    early = bench.ended(release("7", "early"))
    client.start(late)
    bench.drain()
    client.rollback(undone)
    bench.drain()
    expected = [(undone, "ROLLED_BACK"), (late, "COMPLETED"), (early, "COMPLETED")]

    assert [(task.plan_id, task.status) for task in client.tenant("t0").tasks] == expected

    files = {archived.id: archived.file for archived in client.archive()}
    for _ in ("hidden", "swept"):
        tenant = client.tenant("t0")
        assert [(entry.plan_id, entry.status) for entry in tenant.history] == expected
        assert (tenant.tasks, {entry.plan_id: entry.archive_file for entry in tenant.history}) == ([], files)
        sweep(bench)
    first = api.get("/tenants/t0", limit=2)
    both = first["history"] + api.get("/tenants/t0", cursor=first["next"])["history"]
    assert [entry["plan_id"] for entry in both] == [undone, late, early]
    page = visitor.text(page_of("t0"))
    assert re.search("Versions.*early 7 Current.*History.*undone Rolled back 1.*Archived", page), page
    assert re.search(
        f"(?s)early +7 +current.*{early} +early +7 .*archived in", executor("tenant", "t0").stdout
    )

    for id in files:
        end_retention(bench, id)
    tenant = client.tenant("t0")
    assert (tenant.history, [record.name for record in tenant.versions]) == ([], ["early", "late"])
    assert 'href="/plans/' not in visitor.get(page_of("t0")).text
