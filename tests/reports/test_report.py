import csv
import io
import json
import re
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from executor import NotFound
from executor.domain.spec import PlanDefinition
from executor.reports.definition import shown_definition
from executor.reports.markdown import inline
from tests.support.bench import end_retention, probe, sweep
from tests.support.cli import as_json, typed
from tests.support.dumps import load
from tests.support.gates import BROKEN
from tests.support.hooks import hooked
from tests.support.plans import plan, stage

AWKWARD = [
    "=cmd|' /C calc'!A0",
    "007",
    "<img src=x>",
    "@everyone",
    "[a](http://b.test)",
    "a\\|`b`*c*",
    "é&amp;",
]
FORMATS = ("md", "html", "csv", "junit", "json")


def undoable(name, **keys):
    return stage(name, probe(name), rollback=[probe(f"undo {name}")], **keys)


def verdicts(report):
    cases = ElementTree.fromstring(report.render("junit").encode()).iter("testcase")
    return {case.get("name"): case[0].tag if len(case) else "passed" for case in cases}


def rendered(markdown):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)


@pytest.fixture
def mixed(bench):
    """An ended plan in which each tenant is named after its result."""
    names = "completed skipped failed fixed_by_hand rolled_back partly_undone rollback_failed"
    names += " cancelled_untouched cancelled_part_way"
    wanted = "{{ tenant.id != 'skipped' }}"
    mail = stage("mail", probe("mail"), when="{{ tenant.id == 'partly_undone' }}")
    stages = undoable("a", when=wanted), undoable("b", when=wanted), mail
    client = bench.client
    plan_id = bench.submit(plan(*stages, tenants=names.split(), max_failures="100%"), hold=True)
    bench.fail("b", "failed", "fixed_by_hand")
    bench.fail("undo a", "rollback_failed", code="STUCK")

    def cancel_one(context):
        if context.tenant["id"] == "cancelled_part_way":
            client.cancel(plan_id, tenants="cancelled_part_way")

    bench.probes["a"] = cancel_one
    client.cancel(plan_id, tenants="cancelled_untouched", reason="has left")
    client.start(plan_id)
    bench.drain()
    client.drop(f"{plan_id}-3", reason="edited the row")
    client.rollback(plan_id, tenants="partly_undone")
    client.rollback(plan_id, tenants=["rolled_back", "rollback_failed"], reason="CHG-7")
    bench.drain()
    return plan_id


def test_each_tenant_is_shown_as_what_it_is(bench, mixed):
    report = bench.client.report(mixed)

    rows = list(csv.DictReader(io.StringIO(report.render("csv"))))
    assert [row["result"] for row in rows] == [row["tenant"] for row in rows]
    assert len(rows) == 9
    half_changed = [row["tenant"] for row in rows if row["half_changed"] == "true"]
    assert half_changed == ["failed", "rollback_failed", "cancelled_part_way"]
    assert verdicts(report) == {
        "completed": "passed",
        **dict.fromkeys(["skipped", "fixed_by_hand", "rolled_back", "cancelled_untouched"], "skipped"),
        **dict.fromkeys(["the plan completes", "partly_undone", *half_changed], "failure"),
    }
    text = report.render("md")
    assert "| BROKEN | b | broken | fixed by hand | 1 | fixed_by_hand |" in text
    assert "| The rollback failed, so some or all of the change remains | 1 | rollback_failed |" in text
    assert "| Marked 1 tenant as fixed by hand: fixed_by_hand | edited the row |" in text
    assert "name: undo a" in text
    wave = report.waves[0]
    assert wave.opened_at <= wave.started_at <= wave.ended_at <= wave.undone_at


def test_a_tenant_that_a_later_plan_has_changed_is_superseded(bench):
    older = bench.submit(plan(undoable("a"), name="same"), hold=True)
    bench.ended(plan(undoable("a"), name="same", version="3"))
    bench.client.start(older)
    bench.drain()

    report = bench.client.report(older)

    assert (report.results, verdicts(report)["t0"]) == ({"superseded": 1}, "skipped")
    assert report.actions[-2].reason == "superseded by a later plan"


def test_a_plan_that_has_not_ended_says_so_and_a_tenant_due_for_rollback_does_not_pass(bench):
    plan_id = bench.ended(hooked())
    assert set(verdicts(bench.client.report(plan_id)).values()) == {"passed"}
    bench.client.rollback(plan_id)

    report = bench.client.report(plan_id)

    assert [tenant.status for tenant in report.tenants] == ["COMPLETED"] * 2
    assert [verdicts(report)[name] for name in ("the plan completes", "t0")] == ["error", "skipped"]
    assert all("has not ended" in report.render(format) for format in ("md", "html", "junit"))


def test_it_shows_a_failed_gate_and_the_rollback_that_followed(rollout, prometheus):
    rollout.start(on_failure="rollback_all")
    prometheus.values["t1"] = BROKEN
    rollout.look(2)

    report = rollout.client.report(rollout.id)

    assert [(gate.wave, gate.status) for gate in report.gates] == [("canary", "failed"), ("rest", "waiting")]
    assert [(done.by, done.action) for done in report.actions[-3:]] == [
        ("executor", action) for action in ("gate_failed", "rollback", "end")
    ]
    assert [wave.results for wave in report.waves] == [{"rolled_back": 2}, {"cancelled_untouched": 2}]
    assert verdicts(report)["gate errors in wave canary"] == "failure"


def test_a_tenants_text_stays_text_in_every_format(bench):
    plan_id = bench.submit(plan(tenants=AWKWARD, vars={"note": "```\n# out"}), hold=True)
    bench.client.cancel(plan_id, reason="</td>\n# no\x1b[31m\0\uffff ]]>")
    bench.drain()

    report = bench.client.report(plan_id)

    ids = [row[0] for row in csv.reader(io.StringIO(report.render("csv")))][1:]
    assert ids == [f"'{id}" if id[0] in "=@" else id for id in AWKWARD]
    assert list(verdicts(report))[1:] == AWKWARD
    for page in (report.render("html"), rendered(report.render("md"))):
        assert not re.search(r"<(img|a|em|script|link)\b", page)
        assert page.count("<h1>") == 1
        assert ", ".join(AWKWARD) in unescape(re.sub("</?code>", "", page))


@pytest.mark.parametrize(
    "word", ["@team", "#12", "www.a.test", "http://a", "a@b.test", ":tada:", "$x$", "_a_"]
)
def test_markdown_shows_as_code_what_a_ticket_system_would_act_on(word):
    assert inline(f"see {word} at 10:30.") == f"see `{word}` at 10:30."


def test_a_credential_that_was_written_into_the_plan_is_hidden():
    headers = {"Authorization": "Bearer {{ secret('API') }}", "X-Api-Key": "hunter2", "Accept": "text/csv"}
    step = {"type": "http", "url": "https://me:hunter2@a.test/x", "headers": headers}
    written = {"name": "a", "version": "1", "stages": [stage("a", step)], "vars": {"dbPassword": "hunter2"}}

    shown = shown_definition(PlanDefinition.model_validate(written))

    assert "hunter2" not in json.dumps(shown)
    assert shown["stages"][0]["steps"][0]["headers"] == headers | {"X-Api-Key": "[hidden]"}


def test_a_limited_token_learns_nothing_of_other_tenants(bench, api_for):
    bench.fail("a", "us-1")
    plan_id = bench.ended(plan(undoable("a"), tenants=["eu-1", "us-1"], vars={"special": "us-1"}))
    bench.client.drop(plan=plan_id, reason="us-1 is fixed")
    limited = api_for("viewer", tenants="eu-*")

    for format in FORMATS:
        text = limited.send("GET", f"/plans/{plan_id}/report?format={format}").text
        assert "eu-1" in text
        assert not re.search("us-1|BROKEN|fixed.by.hand", text)
    api_for("viewer", tenants="ap-*").get(f"/plans/{plan_id}/report", 404)
    limited.get(f"/plans/{plan_id}/report", 422, format="pdf")


def test_the_dashboard_shows_it_and_offers_it_as_a_file(bench, visitor):
    plan_id = bench.ended(plan())

    assert "1 in all: 1 completed" in visitor.text(f"/plans/{plan_id}/report")
    saved = visitor.get(f"/plans/{plan_id}/report?format=junit")
    assert saved.headers["Content-Disposition"] == f'attachment; filename="report-{plan_id}.xml"'


def test_the_command_writes_the_format_that_the_files_name_implies(bench):
    plan_id = bench.ended(plan())

    typed(f"report {plan_id} -o out/ticket.html")

    assert Path("out/ticket.html").read_text().startswith("<!doctype html>")
    assert typed(f"report {plan_id}").startswith("# Report on plan-")
    assert as_json(f"report {plan_id}")["results"] == {"completed": 1}


def test_plans_of_the_first_format_have_reports(redis, client):
    load(redis, json.loads((Path(__file__).parents[1] / "stored/format-1/redis.json").read_text()))

    reports = {view.name: client.report(view.id) for view in client.plans()}

    assert all(report.render(format) for report in reports.values() for format in FORMATS)
    assert reports["finished"].results == {"completed": 2}
    assert reports["finished"].waves[0].ended_at


def test_the_values_of_a_sensitive_step_are_hidden_with_the_variables_that_they_read(bench):
    body = {"old": "hunter2", "new": "{{ vars.next }}", "pin": 2222}
    step = {"type": "http", "method": "PUT", "url": "{{ vars.app }}/key", "json": body, "sensitive": True}
    variables = {"app": "https://a.test", "next": "hunter3"}

    shown = bench.client.report(bench.submit(plan(stage("a", step), vars=variables), hold=True)).definition

    assert shown["stages"][0]["steps"] == [step | {"json": body | {"old": "[hidden]", "pin": "[hidden]"}}]
    assert shown["vars"] == variables | {"next": "[hidden]"}


def test_the_name_of_an_archived_plan_leads_to_its_file(bench):
    plan_id = bench.ended(plan(name="db"))
    (archived,) = bench.client.archive(plan_id)
    sweep(bench)

    for read in (bench.client.report, bench.client.status):
        with pytest.raises(NotFound, match=f"Plan {plan_id} is archived.* executor restore .*{plan_id}"):
            read("db")
    bench.client.restore(archived.file)
    assert not bench.redis.keys("executor:archived:*")
    bench.client.archive(plan_id)
    end_retention(bench, plan_id)
    assert not bench.redis.keys("executor:archived:*")
