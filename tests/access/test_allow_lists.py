"""What a limited caller sees of a plan that it shares with others is listed, so anything new is hidden."""

import pytest
from pydantic import create_model

from executor.access import part
from executor.access.finder import Finder
from executor.access.memo import Memo
from executor.access.permissions import Permissions
from executor.events.feed import missed
from tests.support.api import change

SECRET = "us-secret"


@pytest.fixture
def finder(bench):
    return Finder(bench.system.engine, Permissions(tenants=("eu-*",)), Memo())


@pytest.fixture
def shared(bench):
    return bench.ended(change(["eu-1", "us-1"], waves=[{"name": "canary", "size": 1}, {"name": "rest"}]))


def with_a_new_field(view):
    extended = create_model("Extended", __base__=type(view), added=(str, ""))
    return extended(**dict(view), added=SECRET)


def with_new_data(event):
    return with_a_new_field(event.model_copy(update={"data": {**event.data, "added": SECRET}}))


@pytest.mark.parametrize("describe", ["describe_plan", "describe_wave"])
def test_a_new_field_of_a_plan_or_a_wave_is_hidden(finder, shared, monkeypatch, describe):
    original = getattr(part, describe)
    monkeypatch.setattr(part, describe, lambda *args: with_a_new_field(original(*args)))

    shown = finder.describe(finder.select(shared))

    assert [wave.total for wave in shown.waves] == [1, 0]
    assert SECRET not in repr(shown)


def test_a_new_field_of_a_plans_event_is_hidden(bench, finder, shared):
    events = [event for event in bench.client.events(shared) if not event.task_id]

    shown = [finder.sift(with_new_data(event)) for event in events]

    assert [event.id for event in shown] == [event.id for event in events]
    opened = [event.data for event in shown if event.type == "PlanWaveOpened"]
    assert opened == [{"wave": "canary"}, {"wave": "rest"}]
    assert SECRET not in repr(shown)


def test_a_new_field_of_events_missed_is_hidden(finder):
    notice = missed(7, 2, 1000, 2000, "theirs")

    shown = finder.sift(with_new_data(notice))

    assert (shown.plan_id, shown.data) == (None, {**notice.data, "plan_id": None})
    assert SECRET not in repr(shown)


def test_a_new_type_of_plan_event_is_hidden(bench, finder, shared):
    created = next(bench.client.events(shared))

    assert finder.sift(created).type == "PlanCreated"
    assert finder.sift(created.model_copy(update={"type": "PlanGateChecked"})) is None


def test_a_new_way_to_read_schedules_is_closed(bench, finder, monkeypatch):
    monkeypatch.setattr(bench.system.schedules, "everything", lambda: SECRET, raising=False)

    with pytest.raises(AttributeError, match="A limited caller cannot use everything"):
        finder.engine.schedules.everything()
