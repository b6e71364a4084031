"""Dead letters by cause: their page, its confirmations, and the filter `stage`."""

import pytest

from executor.domain.errors import Changed
from tests.support.api import change
from tests.support.bench import probe
from tests.support.cli import typed
from tests.support.forms import hidden_fields
from tests.support.plans import plan, stage
from tests.support.web import Visitor


def two_causes(bench):
    """t0 fails in the stage `a`, and t1 to t3 in the stage `b`, all with one code."""
    bench.fail("a", "t0")
    bench.fail("b")
    return bench.ended(plan(stage("a", probe("a")), stage("b", probe("b")), tenants=4, max_failures="100%"))


def confirmation(visitor, verb, id, stage):
    return visitor.get(f"/dead-letters/{verb}?plan={id}&code=BROKEN&stage={stage}")


def test_causes_that_share_a_code_are_counted_apart_and_within_a_tokens_limits(visitor, api_for, bench):
    id = two_causes(bench)
    limited = api_for(tenants=["t1", "t2"])

    assert "4 Tasks with 2 causes" in (page := visitor.text("/dead-letters"))
    assert page.index("3 tenants: BROKEN in stage b") < page.index("1 tenant: BROKEN in stage a")
    own = Visitor(limited.url, limited.token)
    assert "2 Tasks with 1 cause" in own.text("/dead-letters")
    assert "t3" not in own.text(f"/dead-letters?plan={id}&code=BROKEN&stage=b")

    own.post("/dead-letters/drop", **hidden_fields(confirmation(own, "drop", id, "b")))

    assert [letter.tenant for letter in bench.client.dead_letters()] == ["t0", "t3"]
    assert "2 Tasks with 2 causes" in visitor.text("/dead-letters")


def test_a_stage_narrows_the_api_and_the_command_line(api, bench):
    id = two_causes(bench)

    assert api.all("/dead-letters", "tenant", stage="b", limit=2) == ["t1", "t2", "t3"]
    assert "version 2, stage a" in (listed := typed("dlq list"))
    assert "In all: 4 dead letters, of 2 causes." in listed
    typed(f"dlq drop --plan {id} --stage a")
    redriven = api.post("/dead-letters/redrive", {"plan": id, "stage": "b"})["items"]

    assert [task["tenant"] for task in redriven] == ["t1", "t2", "t3"]
    assert bench.client.tasks(id)[0].dropped


def test_a_redrive_leaves_out_a_tenant_that_failed_after_the_question(visitor, bench):
    bench.fail("switch")
    id = bench.submit(change(3))
    *early, late = bench.take()
    for message in early:
        bench.run(message)
    form = hidden_fields(confirmation(visitor, "redrive", id, "switch"))
    bench.run(late)

    assert visitor.post("/dead-letters/redrive", **form).status_code == 303

    assert [letter.id for letter in bench.client.dead_letters()] == [late.task_id]
    assert "left out 1 tenant that failed after you were asked" in visitor.text("/dead-letters")


def test_a_form_does_nothing_to_tenants_that_have_failed_anew_and_keeps_its_reason(visitor, bench):
    id = two_causes(bench)
    form = hidden_fields(confirmation(visitor, "drop", id, "b"))
    bench.client.redrive(f"{id}-1")
    bench.drain()

    again = visitor.post("/dead-letters/drop", **form, reason="fixed in the console")

    assert (again.status_code, len(bench.client.dead_letters())) == (409, 4)
    assert 'value="fixed in the console"' in again.text
    assert visitor.post("/dead-letters/drop", **{**form, "letters": "x.y"}).status_code == 422
    assert visitor.post("/dead-letters/drop", **hidden_fields(again)).status_code == 303
    assert len(bench.client.dead_letters()) == 1


def test_a_redrive_says_that_untouched_tenants_will_start(visitor, bench):
    bench.fail("switch", "t0")
    id = bench.ended(change(5, max_failures=0, max_concurrency=1))

    assert "4 untouched tenants will then start" in confirmation(visitor, "redrive", id, "switch").text
    assert "4 untouched tenants will then start" in typed(f"dlq redrive --plan {id}")


def test_the_command_line_does_nothing_if_a_tenant_fails_anew_while_it_asks(bench, monkeypatch):
    bench.fail("switch", "t0")
    id = bench.ended(change(5, max_failures=0, max_concurrency=1))

    def answer_late(question):
        bench.client.redrive(plan=id)
        bench.drain()

    monkeypatch.setattr("executor.cli.confirmation.can_ask", lambda yes: True)
    monkeypatch.setattr("executor.cli.confirmation.confirm", answer_late)

    with pytest.raises(Changed, match="changed since the question"):
        typed(f"dlq redrive --plan {id}")
    assert len(bench.client.dead_letters()) == 1
