"""What `status`, `validate` and `submit` say of windows and freezes."""

import time
from pathlib import Path

import pytest

from executor import Client, InvalidPlan
from executor.domain import limits
from executor.status.fleet import survey
from tests.support.bench import probed
from tests.support.cli import as_json, saved, typed
from tests.support.clock import at
from tests.support.plans import plan, stage
from tests.support.windows import LONDON, NEW_YORK, NIGHT, TOKYO, blockers, nightly

WAVES = [{"name": "canary", "size": 1, "bake": "6h"}, {"name": "rest", "bake": "30m"}]


def hours_after(moment, earlier):
    return pytest.approx((moment - earlier).total_seconds() / 3600, abs=0.02)


def test_a_sleeping_plan_says_what_it_waits_for_and_is_neither_stuck_nor_idle(bench, clock):
    plan_id = bench.ended(nightly(LONDON, TOKYO, TOKYO))

    status = bench.client.status(plan_id)

    [blocker] = status.blockers
    assert (blocker.kind, blocker.count, blocker.until) == ("window", 3, at(16))
    assert blocker.text == "3 for 2 windows to open, first 01:00-05:00 Asia/Tokyo at 2091-01-15T16:00:00Z"
    assert [(window.text, window.pending, window.open) for window in status.windows] == [
        ("01:00-05:00 Asia/Tokyo", 2, False),
        ("01:00-05:00 Europe/London", 1, False),
    ]
    [own] = bench.task(plan_id).blockers
    assert (own.kind, own.until) == ("window", at(1, 1))
    assert own.text == "the window 01:00-05:00 Europe/London to open at 2091-01-16T01:00:00Z"
    assert (status.needs_person, status.seconds_left) == (False, None)
    standing = survey(bench.engine)
    assert (standing.idle_seconds, standing.wanted.total(), standing.unserved) == (0, 0, {})


def test_a_plan_that_no_worker_wakes_at_its_opening_is_idle_and_wants_one(bench, clock):
    plan_id = bench.ended(nightly(TOKYO))

    clock.set(at(17), workers=False)

    standing = survey(bench.engine)
    assert standing.idle_seconds > 0
    assert (standing.wanted["executor.stages"], blockers(bench, plan_id)) == (1, [("no_worker", None)])


def test_the_blockers_are_true_before_admission_has_reached_the_tasks(bench, clock):
    clock.set(at(16))
    plan_id = bench.submit(nightly(TOKYO, TOKYO, TOKYO, LONDON, LONDON, max_concurrency=1))
    assert blockers(bench, plan_id) == [("window", 2), ("max_concurrency", 2), ("free_worker", 1)]

    bench.client.freezes.add("db move", reason="ticket {7}", tenants="t[24]", until=at(0, 2))
    assert blockers(bench, plan_id) == [
        ("freeze", 2),
        ("window", 1),
        ("max_concurrency", 1),
        ("free_worker", 1),
    ]
    clock.set(at(21))
    assert blockers(bench, plan_id) == [("freeze", 2), ("window", 3)]
    clock.set(at(1, 1))
    assert blockers(bench, plan_id) == [("freeze", 2), ("window", 2), ("free_worker", 1)]

    tasks = bench.client.tasks(plan_id)
    assert [task.blockers[0].kind for task in tasks] == [
        "window",
        "window",
        "freeze",
        "free_worker",
        "freeze",
    ]
    assert tasks[2].waiting_for == "freeze db move (ticket {7}) to end at 2091-01-17T00:00:00Z"


def test_the_forecast_plays_waves_and_bakes_through_windows_and_freezes(bench, clock):
    plan_id = bench.ended(nightly(LONDON, LONDON, NEW_YORK, waves=WAVES))

    # The canary bakes until 07:00 on Tuesday. New York is open then, but London not until Wednesday.
    forecast = bench.client.status(plan_id).forecast
    assert (forecast.next_opening, forecast.ends_at, forecast.measured) == (at(1, 1), at(1.5, 2), False)
    assert forecast.basis == "by its windows, waves, bakes, if the work itself takes no time"

    bench.client.freezes.add("sale", reason="why", from_=at(0, 2), until=at(3, 4), tenants="t1")
    assert bench.client.status(plan_id).forecast.ends_at == at(3.5, 4)
    bench.client.freezes.add("audit", reason="why", from_=at(0, 2))
    assert "Forecast: none, as freeze audit has no end" in typed(f"status {plan_id}")


def test_the_time_left_rests_on_the_pace_while_awake_and_includes_the_sleep(bench, clock):
    plan_id = bench.ended(nightly(*[LONDON] * 8, max_concurrency=1))
    clock.set(at(1, 1))
    [first] = bench.take()
    clock.set(at(2, 1))
    bench.run(first)
    clock.set(at(12, 1))
    bench.drain()

    status = bench.client.status(plan_id)

    # At a tenant an hour, four start on Wednesday and three on Thursday.
    assert (status.forecast.measured, hours_after(status.forecast.ends_at, at(0, 3))) == (True, 4)
    assert status.seconds_left / 3600 == pytest.approx(40, abs=0.05)


def test_a_frozen_plan_has_no_time_left_to_show_and_the_freeze_does_not_count_as_work(bench, clock):
    plan_id = bench.submit(plan(*probed("a"), tenants=3, max_concurrency=1))
    bench.run(*bench.take())
    bench.client.freezes.add("incident", reason="why")
    bench.drain()
    assert bench.client.status(plan_id).seconds_left is None

    clock.set(at(12, 5))
    bench.client.freezes.lift("incident")
    bench.run(*bench.take())

    assert bench.client.status(plan_id).seconds_left < 600


def test_validate_gives_the_next_opening_and_a_forecast_by_the_rate(monkeypatch):
    monkeypatch.setattr(time, "time", at(12).timestamp)
    file = saved(
        nightly(*[LONDON] * 6, stages=[stage("a")], rate="1/h", waves=[{"name": "all", "approve": True}])
    )

    assert typed(f"validate {file}").splitlines()[1:] == [
        "Next opening: 2091-01-16T01:00:00Z",
        "Forecast: ends at best 2091-01-17T03:00:00Z (by its windows, at the rate of 1/h, if the work itself "
        "takes no time, and if nobody has to wait for a person)",
    ]
    assert as_json(f"validate {saved(plan())}")["forecast"] is None


def test_a_long_forecast_over_many_windows_is_carried_on_from_its_first_weeks(monkeypatch):
    monkeypatch.setattr(time, "time", at(0).timestamp)
    tenants = [
        {"id": number, "start": f"1:{number % 400 // 60:02}:{number % 400 % 60:02}"} for number in range(800)
    ]
    spec = plan(tenants=tenants, window={"from": "{{ tenant.start }}", "to": "11:00"}, rate="1/h")

    with Client() as client:
        forecast = client.validate(spec).forecast

    # Ten tenants start each day.
    assert at(0, 75) < forecast.ends_at < at(0, 85)


def test_submit_says_at_once_what_will_hold_the_plan(bench, clock, caplog):
    clock.set(at(16))
    bench.client.freezes.add("sale", reason="Black Friday", from_=at(0, 1), until=at(0, 3), tenants="t0")
    bench.client.freezes.add("other", reason="why", scope="other")

    bench.client.submit(nightly(LONDON, TOKYO))

    assert caplog.messages == [
        "Warning: freeze sale keeps 1 of 2 tenants from starting from 2091-01-16T00:00:00Z until "
        "2091-01-18T00:00:00Z: Black Friday",
        "Warning: the window is closed for 1 of 2 tenants; the next opening is at 2091-01-16T01:00:00Z",
    ]


def test_each_tenant_may_have_its_own_hours_days_and_zone(client):
    Path("tenants.csv").write_text(
        'id,start,days,tz\na,1:00,Mon-Wed, europe/berlin \nb,22:00,"sat, Sunday",UTC\n'
    )
    Path("plan.yaml").write_text(
        "name: p\nversion: 1\ntenants: tenants.csv\nstages: [{name: s, steps: [{type: wait, duration: 0}]}]\n"
        "window:\n  from: '{{ tenant.start }}'\n  to: 05:00\n  days: '{{ tenant.days }}'\n"
        "  timezone: '{{ tenant.tz }}'\n"
    )

    assert [tenant.window for tenant in client.diff("plan.yaml").tenants] == [
        "01:00-05:00 mon,tue,wed Europe/Berlin",
        "22:00-05:00 sat,sun UTC",
    ]


@pytest.mark.parametrize(
    ("row", "window", "message"),
    [
        (
            "Mars/Base,1:00",
            NIGHT,
            r"window.timezone: 'Mars/Base' is not a time zone.*for b \(tenants.csv:3\)",
        ),
        (",1:00", NIGHT, r"window.timezone: .*(empty|missing).* b \(tenants.csv:3\)"),
        ("UTC,late", {"from": "{{ tenant.start }}"}, r"'late' is not a time of day.*b \(tenants.csv:3\)"),
        (
            "UTC,5:00",
            {**NIGHT, "from": "{{ tenant.start }}"},
            r"never opens, as it ends when it begins.*for b \(",
        ),
        (
            "UTC,4:00",
            {**NIGHT, "from": "{{ tenant.start }}", "cutoff": "1h"},
            r"cutoff of 1h takes all.*for b \(",
        ),
        ("UTC,1:00", {"days": []}, "window.days: names no day"),
        ("UTC,1:00", {"from": "24:00"}, "cannot open at 24:00"),
        ("UTC,1:00", {"timezone": "UTC"}, "give `from` and `to`, or `days`"),
        ("UTC,1:00", {"form": "1:00"}, "did you mean 'from'"),
        ("UTC,1:00", {"to": "{{ secret('x') }}"}, "neither `steps` nor `secret`"),
    ],
)
def test_a_bad_window_is_refused_with_the_tenants_row(client, row, window, message):
    Path("tenants.csv").write_text(f"id,tz,start\na,UTC,1:00\nb,{row}\n")

    with pytest.raises(InvalidPlan, match=message):
        client.validate(plan(tenants="tenants.csv", window=window))


def test_the_number_of_windows_is_limited(client):
    def spread(count, copies=1, **keys):
        starts = [f"{minute // 60}:{minute % 60:02}" for minute in range(count)] * copies
        tenants = [{"id": number, "start": start} for number, start in enumerate(starts)]
        return plan(tenants=tenants, window={"from": "{{ tenant.start }}"}, **keys)

    assert len(client.validate(spread(limits.WINDOWS)).windows) == limits.WINDOWS
    with pytest.raises(InvalidPlan, match="gives 501 different windows"):
        client.validate(spread(limits.WINDOWS + 1))
    with pytest.raises(InvalidPlan, match="add up to 5,500"):
        client.validate(spread(500, 11, waves=[{"name": f"w{number}", "size": 500} for number in range(11)]))
