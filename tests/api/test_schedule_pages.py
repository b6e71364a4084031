"""The schedules' pages and confirmations."""

import re

from tests.support.api import TASK, schedule
from tests.support.cli import typed
from tests.support.forms import hidden_fields
from tests.support.schedules import clock

__all__ = ["clock"]


def test_a_form_acts_only_on_the_schedule_that_it_showed(visitor, bench):
    schedules = bench.client.schedules
    path = f"/schedules/{(id := schedules.add(schedule()).id)}"

    trigger = hidden_fields(visitor.get(f"{path}/trigger"))
    answers = [visitor.post(f"{path}/trigger", **trigger, reason="a rerun").status_code for _ in range(2)]
    assert (answers, len(schedules.history(id))) == ([303, 409], 1)
    assert {entry.details.get("reason") for entry in bench.client.audit.entries(limit=2)} == {"a rerun"}

    visitor.post(f"{path}/pause", **hidden_fields(visitor.get(f"{path}/pause")), reason="a short break")
    assert schedules.get(id).reason == "a short break"
    resume = hidden_fields(visitor.get(f"{path}/resume"))
    schedules.resume(id)
    schedules.pause(id, reason="an incident")

    again = visitor.post(f"{path}/resume", **resume)
    assert (again.status_code, schedules.get(id).status) == (409, "PAUSED")
    assert "an incident" in again.text


def test_both_pages_count_executions_alike(visitor, bench):
    schedules = bench.client.schedules
    id = schedules.add(schedule(task=TASK)).id
    assert [schedules.trigger(id).status for _ in range(2)] == ["RUNNING", "SKIPPED"]

    assert "0 executions ended, 1 streak of skipped firings, 1 not ended" in visitor.text(f"/schedules/{id}")
    assert "Executions ended 0 and 1 streak of skipped firings" in visitor.text("/schedules")


def test_a_streak_of_skipped_firings_says_how_many_they_were(visitor, clock):
    id = clock.add(task=TASK, timezone="Asia/Kolkata")
    clock.run(until=17)

    assert "Skipped 16 firings" in visitor.text(f"/schedules/{id}")
    assert re.search(r"16 firings, to \S+Z \(.* IST\)", typed(f"schedule history {id}"))


def test_the_command_line_says_what_goes_on_before_it_asks_to_delete(bench, monkeypatch):
    schedules = bench.client.schedules
    schedules.trigger(id := schedules.add(schedule(task=TASK)).id)
    monkeypatch.setattr("executor.cli.schedule.manage.can_ask", lambda yes: True)
    monkeypatch.setattr("executor.cli.schedule.manage.confirm", print)

    before_the_question = typed(f"schedule delete {id}").partition(f"Delete {id}?")[0]

    assert "cannot be taken back" in before_the_question
    assert "goes on: 1 Celery task" in before_the_question
