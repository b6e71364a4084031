"""Versions on the command line and over HTTP."""

import csv
from pathlib import Path

import pytest

from tests.support.cli import as_json, typed
from tests.support.versions import release


def test_the_table_counts_and_the_other_formats_list(bench):
    bench.ended(release("41", tenants=["=cmd|x", "t1", "t2"]))
    bench.fail("check", "t2")
    plan_id = bench.ended(release("42", tenants=["t1", "t2"]))

    assert [line.split() for line in typed("versions").splitlines()] == [
        ["NAME", "VERSION", "CURRENT", "CHANGING", "PARTIAL"],
        ["schema", "42", "1", "0", "0"],
        ["schema", "41", "1", "0", "1"],
    ]
    [row] = as_json("versions schema --version 42")
    assert row.items() >= {"tenant": "t1", "version": "42", "plan_id": plan_id, "state": "current"}.items()
    assert f"{plan_id} (version 42)" in typed("versions --state partial")
    rows = csv.DictReader(typed("versions --format csv").splitlines())
    assert [row["tenant"] for row in rows] == ["'=cmd|x", "t1", "t2"]


def test_recording_reads_a_tenant_file_and_is_audited(bench):
    Path("tenants.csv").write_text("\ufeffslug;region\r\nacme;eu\r\n007;us\r\n")

    assert "for 2 tenants" in typed(
        "record schema 1.10 --tenants tenants.csv --id-field slug --reason baseline"
    )
    assert "Forgot 1 record." in typed("forget acme")

    assert [(row["tenant"], row["version"], row["plan_id"]) for row in as_json("versions")] == [
        ("007", "1.10", None)
    ]
    assert {entry.action for entry in bench.client.audit.entries()} == {"record", "forget"}


@pytest.mark.parametrize("limit", [{"tenants": "eu-*"}, {"queues": "eu"}], ids=str)
def test_a_limited_token_sees_and_counts_only_its_own_tenants(bench, api, api_for, limit):
    bench.serve("eu", "us")
    tenants = [{"id": f"{region}-{number}", "region": region} for region in ("eu", "us") for number in (1, 2)]
    bench.ended(release("41", tenants=tenants, queue="{{ tenant.region }}"))
    bench.ended(release("1", "hidden", tenants=tenants[2:], queue="us"))
    limited = api_for(**limit)

    assert api.all("/versions", "tenant", limit=1) == ["us-1", "us-2", "eu-1", "eu-2", "us-1", "us-2"]
    assert limited.all("/versions", "tenant") == ["eu-1", "eu-2"]
    assert [(row["name"], row["total"]) for row in limited.all("/versions/counts")] == [("schema", 2)]
    limited.get("/versions", 404, name="hidden")
    limited.post("/versions/record", {"name": "schema", "version": "9", "tenants": ["us-1"]}, 403)
    limited.post("/versions/forget", {"tenants": ["us-1"]}, 403)
    limited.post("/versions/forget", {"name": "schema"}, 403)
