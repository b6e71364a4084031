"""Logs and outputs over HTTP, and on the dashboard."""

import pytest

from executor import StepError
from tests.support.bench import probe
from tests.support.plans import plan, stage
from tests.support.web import Visitor


@pytest.fixture
def failed(bench):
    def migrate(context):
        context.log(f"<script>é</script> for {context.tenant['id']}\n")
        raise StepError(f"it failed\n{'at length, ' * 200}\n<b>the cause</b>")

    bench.probes |= {"name": lambda context: context.tenant["id"], "migrate": migrate}
    steps = probe("name", id="a"), probe("name", id="b"), probe("migrate")
    return bench.ended(plan(stage("only", *steps), tenants=["eu-1", "us-1"], max_failures="100%"))


def test_a_log_is_polled_from_where_it_had_ended(api, bench, failed):
    first = api.get(f"/plans/{failed}/logs", tenant="us-1")
    bench.probes["migrate"] = lambda context: context.log("again\n")
    bench.client.retry(failed)
    waiting = api.get(f"/tasks/{failed}-1/logs", cursor=first["last"])
    bench.drain()
    last = api.get(f"/tasks/{failed}-1/logs", cursor=waiting["last"])

    assert [([item["text"] for item in page["items"]], page["ended"]) for page in (first, waiting, last)] == [
        (["<script>é</script> for us-1\n"], True),
        ([], False),
        (["again\n"], True),
    ]
    api.get(f"/plans/{failed}/logs", 422)
    api.get(f"/tasks/{failed}-1/logs", 422, cursor="LTE")


def test_outputs_come_in_pages(api, failed):
    found = api.all(f"/plans/{failed}/outputs", limit=3)

    assert [(item["step"], item["output"]) for item in found] == [
        (step, tenant) for tenant in ("eu-1", "us-1") for step in "ab"
    ]


def test_a_limited_token_reads_only_its_own_tenants(api_for, failed):
    limited = api_for("viewer", tenants="eu-*")

    assert limited.all(f"/plans/{failed}/outputs", "tenant") == ["eu-1", "eu-1"]
    assert limited.all(f"/plans/{failed}/logs", "text") == ["<script>é</script> for eu-1\n"]
    assert limited.get(f"/plans/{failed}")["failures"][0]["has_log"]
    for route in ("logs", "outputs"):
        limited.get(f"/plans/{failed}/{route}", 403, tenant="us-1")
        limited.get(f"/plans/{failed}-1/{route}", 404)
    limited.get(f"/tasks/{failed}-1/logs", 404)
    assert Visitor(limited.url, limited.token).get(f"/tasks/{failed}-1").status_code == 404


def test_pages_show_the_log_and_a_failures_cause_as_text(visitor, failed):
    page = visitor.get(f"/tasks/{failed}-0").text

    assert "<pre>\n&lt;script&gt;é&lt;/script&gt; for eu-1\n</pre>" in page
    assert "only, step 3 (probe)" in page
    for path in (f"/tasks/{failed}-0", f"/plans/{failed}", f"/plans/{failed}/tasks", "/dead-letters"):
        assert "\n&lt;b&gt;the cause&lt;/b&gt;" in visitor.get(path).text
