"""A freeze stops new starts in every plan that it covers."""

import random
from datetime import date, datetime
from fnmatch import fnmatchcase

import pytest

from executor import BadInput, NotFound, PlanStatus, Refused, TaskStatus
from executor.domain import limits
from executor.engine.admit import admit
from executor.ledger.errors import Outdated
from executor.status.fleet import survey
from executor.status.next_command import next_command
from tests.support.bench import probe, probed
from tests.support.clock import at
from tests.support.plans import plan, stage
from tests.support.windows import LONDON, assert_holds_nothing, blockers, nightly, started

pytestmark = pytest.mark.usefixtures("clock")

# A freeze of the whole plan leaves its Tasks ready, and one with patterns puts them to sleep.
both_kinds = pytest.mark.parametrize("narrowing", [{}, {"tenants": "t*"}], ids=["whole", "patterns"])


def freeze(bench, name="sale", **terms):
    return bench.client.freezes.add(name, **{"reason": "Black Friday", **terms})


@both_kinds
@pytest.mark.parametrize("keys", [{}, {"max_concurrency_per": {"id": 1}}, {"priority": "urgent"}], ids=str)
def test_a_freeze_stops_messages_in_the_broker_and_lifting_it_lets_them_go_in_order(bench, narrowing, keys):
    plan_id = bench.submit(plan(*probed("a"), tenants=4, max_concurrency=2, **keys))

    freeze(bench, **narrowing)
    bench.drain()

    assert (started(bench), blockers(bench, plan_id)) == ([], [("freeze", 4)])
    assert_holds_nothing(bench, plan_id)
    bench.client.freezes.lift("sale")
    bench.drain()
    assert started(bench) == ["t0", "t1", "t2", "t3"]
    assert bench.redis.keys("*freezes*") + bench.redis.keys("*alarms") + bench.redis.keys("*asleep*") == []


@both_kinds
def test_a_freeze_between_the_claim_and_the_first_commit_holds(bench, narrowing):
    bench.submit(plan())
    commit = bench.begin(*bench.take())

    freeze(bench, **narrowing)

    with pytest.raises(Outdated):
        bench.system.tasks.commit(commit, "token")


@both_kinds
def test_begun_tasks_finish_and_rollbacks_pass_but_a_retry_waits(bench, narrowing):
    stages = [stage("a", probe("a"), rollback=[probe("undo")]), *probed("b")]
    plan_id = bench.submit(plan(*stages, tenants=3, max_concurrency=2))
    for message in bench.take():
        bench.run(message)
    bench.fail("b", "t1")
    bench.client.pause(plan_id)
    bench.drain()

    freeze(bench, **narrowing)
    bench.client.resume(plan_id)
    bench.drain()
    assert bench.statuses(plan_id) == [TaskStatus.COMPLETED, TaskStatus.FAILED, TaskStatus.PENDING]
    bench.client.retry(plan_id)
    assert bench.drain() == []
    bench.client.rollback(plan_id)
    bench.drain()

    assert (bench.status(plan_id), sorted(started(bench, "undo"))) == (PlanStatus.ROLLED_BACK, ["t0", "t1"])


@both_kinds
def test_a_freeze_begins_and_ends_by_itself(bench, clock, narrowing):
    freeze(bench, from_="1h", until="3h", **narrowing)
    assert bench.status(bench.ended(plan())) is PlanStatus.COMPLETED
    clock.set(at(13.1))
    plan_id = bench.ended(plan())
    assert blockers(bench, plan_id) == [("freeze", 1)]

    clock.set(at(15.1), workers=False)

    assert (bench.client.freezes.list(), blockers(bench, plan_id)) == ([], [("no_worker", None)])
    assert survey(bench.engine).wanted["executor.stages"] == 1
    bench.drain()
    assert bench.status(plan_id) is PlanStatus.COMPLETED
    assert freeze(bench).active


def test_a_freeze_stays_in_force_if_the_clock_is_set_back(bench, clock):
    freeze(bench)

    clock.set(at(11))

    assert blockers(bench, bench.ended(plan())) == [("freeze", 1)]


def test_a_task_under_two_freezes_and_a_window_waits_for_them_all(bench, clock):
    freeze(bench, "one", tenants="t0")
    freeze(bench, "two", tenants="t?", until=at(6, 1))
    clock.set(at(1, 1))
    bench.ended(nightly(LONDON))

    bench.client.freezes.lift("one")
    assert bench.drain() == []
    clock.set(at(6, 1))
    assert bench.drain() == []
    clock.set(at(1, 2))
    bench.drain()

    assert started(bench) == ["t0"]


def test_patterns_and_a_scope_narrow_a_freeze(bench):
    freeze(bench, tenants=["eu-*", "acme"], scope='dns "v2"')
    tenants = ["eu-1", "acme", "us-1", "acme-2"]

    bench.ended(plan(*probed("a"), tenants=tenants, scope='dns "v2"', max_concurrency=1))
    bench.ended(plan(*probed("b"), tenants=tenants))

    assert (started(bench), started(bench, "b")) == (["us-1", "acme-2"], tenants)


def test_admission_matches_patterns_as_tokens_do(bench):
    chance = random.Random(1)
    tenants = sorted({"".join(chance.choices("ab-%.]^$é日(!", k=chance.randint(1, 3))) for _ in range(80)})
    atoms = [*"ab-%.]^$é日(!***??", "[ab]", "[!a]", "[]a]", "[%-.]", "[^a]", "[b-a]", "[!]]"]
    patterns = [
        "[",
        "*",
        "%a",
        "??",
        *("".join(chance.choices(atoms, k=chance.randint(1, 3))) for _ in range(25)),
    ]

    for pattern in patterns:
        freeze(bench, tenants=pattern)
        plan_id = bench.submit(plan(tenants=tenants, max_concurrency=100, on_conflict="skip"), hold=True)
        bench.redis.hset("executor:fleet", "capacity", 1000)
        bench.client.start(plan_id)
        while admit(bench.engine) == 0:
            pass
        briefs = bench.engine.tasks.briefs(plan_id, range(len(tenants)))
        asleep = [brief.tenant for brief in briefs if brief.queue_state == "asleep"]
        assert asleep == [tenant for tenant in tenants if fnmatchcase(tenant, pattern)], pattern
        bench.client.cancel(plan_id)
        bench.client.freezes.lift("sale")


def test_a_pattern_full_of_stars_does_not_hold_redis(bench):
    freeze(bench, tenants="*a" * 100 + "*b")

    assert bench.status(bench.ended(plan(tenants=["a" * 256]))) is PlanStatus.COMPLETED


def test_a_tenant_that_was_about_to_be_skipped_waits_for_the_freeze_instead(bench):
    bench.submit(plan(*probed("holder", "more")))
    bench.run(*bench.take())
    plan_id = bench.submit(plan(on_conflict="skip"))

    freeze(bench)
    for message in sorted(bench.take(), key=lambda message: message.plan_id != plan_id):
        bench.run(message)
    bench.drain()
    bench.client.freezes.lift("sale")
    bench.drain()

    assert bench.status(plan_id) is PlanStatus.COMPLETED


HOOKS = {name: [probe(name)] for name in ("before", "after", "finally")}


def called(bench):
    return [name for name, _ in bench.calls]


def test_a_freeze_of_the_whole_plan_keeps_before_from_beginning(bench):
    plan_id = bench.submit(plan(*probed("a"), **HOOKS))

    freeze(bench)
    bench.drain()
    bench.wake()

    assert (bench.drain(), called(bench), survey(bench.engine).idle_seconds) == ([], [], 0)
    assert bench.client.pause(plan_id, wait=True, timeout=30).status is PlanStatus.PAUSED
    bench.client.resume(plan_id)
    bench.client.freezes.lift("sale")
    bench.wake()
    bench.drain()
    assert called(bench) == ["before", "a", "after", "finally"]


def test_a_freeze_never_stops_after_or_finally(bench):
    bench.once("a", lambda: freeze(bench))

    plan_id = bench.ended(plan(*probed("a"), **HOOKS))

    assert (bench.status(plan_id), called(bench)) == (
        PlanStatus.COMPLETED,
        ["before", "a", "after", "finally"],
    )


def test_a_freeze_with_patterns_lets_before_run(bench):
    freeze(bench, tenants="*")

    bench.ended(plan(*probed("a"), **HOOKS))

    assert called(bench) == ["before"]


def test_a_plan_whose_before_is_frozen_can_be_cancelled(bench):
    freeze(bench)
    plan_id = bench.ended(plan(*probed("a"), **HOOKS))

    bench.client.cancel(plan_id)
    bench.drain()

    assert (bench.status(plan_id), called(bench)) == (PlanStatus.CANCELLED, ["finally"])


@both_kinds
def test_an_override_passes_the_freezes_that_exist_and_not_a_later_one(bench, narrowing):
    freeze(bench, **narrowing)
    bench.once("a", lambda: freeze(bench, "incident", **narrowing))
    plan_id = bench.client.submit(
        plan(*probed("a"), tenants=2, max_concurrency=1), override_freeze="hotfix"
    ).id
    bench.drain()
    assert "freeze incident" in bench.client.status(plan_id).waiting_for

    bench.client.update(plan_id, override_freeze="hotfix")
    bench.drain()

    assert bench.status(plan_id) is PlanStatus.COMPLETED
    events = [event for event in bench.client.events(plan_id) if event.type == "PlanUpdated"]
    assert [event.data["override_freeze"] for event in events] == ["hotfix", "hotfix"]
    assert_holds_nothing(bench, plan_id)


def test_each_override_is_only_for_its_own_kind_and_needs_a_reason(bench):
    freeze(bench)
    bench.client.submit(nightly(LONDON), override_freeze="hotfix")
    plan_id = bench.client.submit(nightly(LONDON), override_window="hotfix").id

    assert bench.drain() == []
    with pytest.raises(BadInput, match="override_freeze must give a reason"):
        bench.client.update(plan_id, override_freeze=" ")
    with pytest.raises(BadInput, match="override_window: must give a reason"):
        bench.client.submit(plan(), override_window="")


@both_kinds
@pytest.mark.parametrize(("until", "needs_person"), [(None, True), ("2h", False)])
def test_only_a_freeze_with_no_end_needs_a_person(bench, narrowing, until, needs_person):
    freeze(bench, until=until, **narrowing)

    frozen = bench.client.status(bench.ended(plan()))

    assert frozen.needs_person is needs_person
    assert (next_command(frozen) == "executor freeze list") is needs_person
    standing = survey(bench.engine)
    assert (standing.idle_seconds, standing.wanted.total()) == (0, 0)


def test_a_plan_with_other_tenants_to_run_needs_no_person_yet(bench):
    freeze(bench, tenants="t0")

    assert not bench.client.status(bench.submit(plan(tenants=2))).needs_person


@pytest.mark.parametrize(
    ("terms", "starts", "ends"),
    [
        ({"from_": "2091-01-16", "until": "2091-01-17"}, at(0, 1), at(0, 3)),
        ({"from_": "2091-01-16 09:30", "until": "2091-01-16t12:00z"}, at(9.5, 1), at(12, 1)),
        (
            {"from_": date(2091, 1, 16), "until": datetime(2091, 1, 17, 9), "timezone": "asia/tokyo"},
            at(15),
            at(0, 2),
        ),
        ({"from_": "1h30m", "until": 7200}, at(13.5), at(14)),
        ({"from_": "2001-01-01", "until": "7d"}, at(12), at(12, 7)),
    ],
)
def test_times_are_dates_or_durations_from_now(bench, terms, starts, ends):
    added = freeze(bench, **terms)

    assert [
        (added.starts_at - starts).total_seconds(),
        (added.ends_at - ends).total_seconds(),
    ] == pytest.approx([0, 0], abs=30)
    assert bench.client.freezes.list() == [added]


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"until": "7"}, "until: '7' is not a time"),
        ({"from_": "soon"}, "from: 'soon' is not a time"),
        ({"until": "2001-01-01"}, "not after its start"),
        ({"from_": "2h", "until": "1h"}, "not after its start"),
        ({"reason": " "}, "reason: must give a reason"),
        ({"name": "two\nlines"}, "name: must be one line"),
        ({"tenants": []}, "tenants: must not be empty"),
        ({"tenants": "a,b"}, "has a comma"),
        ({"tenants": "[é]"}, "not ASCII"),
        ({"timezone": "Berlin"}, "did you mean 'Europe/Berlin'"),
    ],
)
def test_a_bad_freeze_is_refused(client, terms, message):
    with pytest.raises(BadInput, match=message):
        client.freezes.add(**{"name": "sale", "reason": "why", **terms})


def test_adding_a_freeze_is_safe_to_repeat_and_a_name_is_never_taken_over(bench):
    first = freeze(bench, until="2091-02-01")

    assert freeze(bench, until="2091-02-01") == first
    with pytest.raises(Refused, match="with other terms"):
        freeze(bench, until="2091-01-20")
    bench.client.freezes.lift("sale")
    with pytest.raises(NotFound, match="There is no freeze 'sale'"):
        bench.client.freezes.lift("sale")


def test_freezes_and_their_patterns_are_limited(bench):
    freeze(bench, tenants=[f"t{number}" for number in range(limits.FREEZE_PATTERNS)])
    with pytest.raises(Refused, match="200 tenant patterns"):
        freeze(bench, "more", tenants="x")

    for number in range(limits.FREEZES - 1):
        freeze(bench, f"f{number}")
    with pytest.raises(Refused, match="50 freezes already"):
        freeze(bench, "more")


def test_adding_and_lifting_are_events(bench):
    freeze(bench, until=at(0, 1), tenants="eu-*")
    bench.client.freezes.lift("sale", reason="over early")

    history = bench.system.history
    added, lifted = (event for entry in history.page("feed", "0", 10) for event in history.views(entry))
    assert (added.type, added.data["until"], added.data["tenants"]) == (
        "FreezeAdded",
        "2091-01-16T00:00:00Z",
        ["eu-*"],
    )
    assert (lifted.type, lifted.data["name"], lifted.data["reason"]) == ("FreezeLifted", "sale", "over early")


def test_a_freeze_can_be_added_while_redis_is_full(bench):
    bench.redis.config_set("maxmemory", 1)

    assert freeze(bench).active
