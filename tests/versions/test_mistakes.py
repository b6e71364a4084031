"""Misspelt names, tenants and versions are refused or warned of."""

from pathlib import Path

import pytest

from executor.domain.errors import BadInput, Refused
from tests.schedules.test_plans import Fleet
from tests.support.cli import saved, typed
from tests.support.versions import release, versions


def test_record_makes_no_phantom_tenant_and_doubts_a_near_name(bench, caplog):
    bench.ended(release("41"))

    with pytest.raises(Refused, match="no record of schema to replace for t00"):
        typed("record schema 42 --tenant t00 --replace")
    assert versions(bench.client) == {"t0": ("41", "current")}
    bench.client.record("shema", "41", ["t0"])
    assert "did you mean 'schema'" in caplog.text


def test_the_audit_log_has_how_many_were_recorded(bench):
    bench.ended(release("41"))
    typed("record schema 40 --tenant t0", code=3)
    bench.client.record("schema", "40", [f"t{number}" for number in range(40)])

    entries = [entry for entry in bench.client.audit.entries() if entry.action == "record"]
    assert sorted(entry.details["count"] for entry in entries) == [0, 39]
    assert "t39" not in typed("audit")


def test_a_requirement_that_nothing_meets_is_warned_of(bench, caplog):
    bench.client.submit(release("41"))
    bench.client.submit(release("42", requires={"schema": "41"}))
    assert "requires:" not in caplog.text
    bench.drain()

    bench.client.submit(release("43", requires={"shema": "42"}))
    assert "no unfinished plan brings it; did you mean 'schema'?" in caplog.text
    assert "did you mean '42'" in typed(
        f"validate {saved(release('44', requires={'schema': '4.2'}))} --behind"
    )


def test_a_report_is_not_written_under_an_unknown_extension(bench):
    plan_id = bench.ended(release("41"))

    with pytest.raises(BadInput, match="'pdf' is not a format"):
        typed(f"report {plan_id} -o r.pdf")
    assert not Path("r.pdf").exists()


def test_a_schedule_warns_of_a_copied_list_and_retries_no_unmet_requirement(bench, caplog):
    fleet = Fleet(bench)
    fleet.fire(release("42", requires={"schema": "41"}, behind=True), retry={"max_retries": 2, "delay": 0})

    assert "`behind` will miss new ones" in caplog.text
    assert (fleet.ended().status, fleet.ended().retry_count) == ("FAILED", 0)
