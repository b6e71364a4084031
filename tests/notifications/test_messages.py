"""Which outcome gives which message, and that one incident gives one."""

import re

import pytest

from executor.domain.events import EventType
from executor.domain.hook import Hook
from executor.events import describe
from executor.notifications.stalls import PATIENCE_MILLIS
from tests.support.bench import end_retention, probe, probed
from tests.support.docs import blocks
from tests.support.gates import BROKEN, prometheus, rollout
from tests.support.plans import plan, stage
from tests.support.target import Reply

__all__ = ["prometheus", "rollout"]

TOPICS = ("approval", "stopped", "rollback", "ended")
WAVES = [{"name": "canary", "size": 1}, {"name": "rest"}]
BREACH = "gate errors: 0.31 is above the max of 0.02"


def change(**keys):
    undoable = stage("a", probe("a"), rollback=[probe("undo a")])
    return plan(undoable, **{"tenants": 3, "name": "routing", "max_concurrency": 1, **keys})


def topics_of(ops):
    """Returns the topics whose own notification got something, once for each message."""
    return [topic for topic in TOPICS for _ in ops.messages(topic)]


class Gated:
    """A plan whose canary has completed. The test records what its gate finds, and the gate never looks."""

    def __init__(self, bench, target, **keys):
        target.on("/api", Reply(body={"status": "success", "data": {"resultType": "vector", "result": []}}))
        gates = [{"name": "errors", "url": target.url, "query": "errors", "max": 0.02}]
        self.bench, self.id = bench, bench.submit(change(gates=gates, waves=WAVES, **keys))
        self.drain()

    def drain(self):
        while messages := self.bench.take():
            for message in messages:
                if message.task_id != self.plan.hooks.task_ids.get(Hook.GATES):
                    self.bench.run(message)

    @property
    def plan(self):
        return self.bench.system.plans.get(self.id).plan

    def record(self, type, **data):
        plan, plans = self.plan, self.bench.system.plans
        plan.record(type, plans.now(), wave="canary", **data)
        plans.save(plan)
        self.drain()

    def fail(self):
        self.record(EventType.PLAN_GATE_FAILED, reason=BREACH)

    def hold(self, needs_person=True):
        self.record(EventType.PLAN_GATE_HELD, reason="gate errors has no data", needs_person=needs_person)

    def release(self):
        self.record(EventType.PLAN_GATE_RELEASED)


def test_a_harmless_plan_gives_one_message_at_its_end(bench, ops, monkeypatch):
    monkeypatch.setenv("EXECUTOR_DASHBOARD_URL", "https://executor.internal/")
    plan_id = bench.ended(change(waves=WAVES, **{"finally": [probe("flush")]}))

    (sent,) = ops.news(bench)

    assert (sent.title, sent.tone) == ("Plan routing 2 has completed", "success")
    assert re.sub("Time: .*Z", "Time", sent.body).splitlines() == [
        "Tenants: 3 completed",
        "Time",
        f"Next: executor tasks {plan_id}",
        f"https://executor.internal/plans/{plan_id}",
    ]
    assert topics_of(ops) == ["ended"]


def test_a_failed_gate_its_rollback_and_finally_give_the_one_message_of_the_manual(bench, ops, monkeypatch):
    monkeypatch.setenv("EXECUTOR_DASHBOARD_URL", "https://executor.example.com")
    gated = Gated(bench, ops.target, on_failure="rollback_all", **{"finally": [probe("flush")]})
    plan, plans = gated.plan, bench.system.plans
    plan.record(EventType.PLAN_GATE_FAILED, plans.now(), wave="canary", reason=BREACH)
    plans.save(plan)
    while messages := bench.take():
        assert ops.news(bench) == []
        for message in messages:
            bench.run(message)

    (sent,) = ops.news(bench)

    def general(text):
        return re.sub(r"\b[0-9a-f]{16}\b|Time: .*|\b\d[\d,]* (?=rolled|cancelled)", "", text).strip()

    (example,) = blocks("docs/reference/notices.md", "text")
    assert general(f"{sent.title}\n{sent.body}") == general(example)
    assert (sent.tone, topics_of(ops)) == ("failure", ["stopped", "rollback", "ended"])


def test_a_plan_that_its_budget_stops_names_the_commonest_failure(bench, ops):
    bench.fail("a")
    plan_id = bench.ended(change(max_failures=1))

    (sent,) = ops.news(bench)

    assert sent.title == "Plan routing 2 was stopped"
    assert sent.body.splitlines()[:4] == [
        "Cause: 2 failed, and max_failures allows 1",
        "Commonest failure: 2 x BROKEN in stage a",
        "For example, t0: broken",
        "Tenants: 1 not started, 2 failed",
    ]
    assert sent.body.endswith(f"Next: executor dlq list --plan {plan_id}")
    assert topics_of(ops) == ["stopped", "ended"]


@pytest.mark.parametrize(("hook", "words"), [("before", "was stopped"), ("finally", "has failed")])
def test_a_failed_hook_is_the_cause(bench, ops, hook, words):
    bench.fail(hook)
    plan_id = bench.ended(change(**{hook: [probe(hook)]}))

    (sent,) = ops.news(bench)

    assert sent.title == f"Plan routing 2 {words}"
    assert sent.body.startswith(f"Cause: '{hook}' failed: BROKEN: broken")
    assert sent.body.endswith(f"Next: executor retry {plan_id} --wait")
    assert topics_of(ops) == ["stopped", "ended"]


def test_failures_within_the_budget_are_an_end_and_no_stop(bench, ops):
    bench.fail("a", "t1")
    bench.ended(change())

    (sent,) = ops.news(bench)

    assert (sent.title, topics_of(ops)) == ("Plan routing 2 has ended with failures", ["ended"])


def test_a_wave_that_needs_approval_gives_the_command_that_approves_it(bench, ops):
    plan_id = bench.ended(change(waves=[WAVES[0], {"name": "rest", "approve": True}]))

    (sent,) = ops.news(bench)

    assert sent.title == "Plan routing 2 needs approval for wave rest"
    assert "Tenants: 2 not started, 1 completed" in sent.body
    assert sent.body.endswith(f"Next: executor approve {plan_id} --wave=rest --wait")
    assert topics_of(ops) == ["approval"]


def test_a_command_that_would_quote_a_mention_is_not_offered(bench, ops):
    plan_id = bench.ended(change(name="@here", waves=[WAVES[0], {"name": "@all", "approve": True}]))

    (sent,) = ops.news(bench)

    assert "@" not in sent.title + sent.body
    assert sent.body.endswith(f"Next: executor status {plan_id}")


def test_a_flapping_gate_gives_one_message_and_another_only_if_it_is_held_after_the_quiet_time(bench, ops):
    def end_quiet_time():
        bench.redis.delete(*bench.redis.keys("*:quiet:*"))

    gated = Gated(bench, ops.target)
    gated.hold(needs_person=False)
    assert ops.news(bench) == []
    gated.hold()
    (sent,) = ops.news(bench)
    assert sent.title == "Plan routing 2 needs approval: a gate holds wave canary"
    assert sent.body.startswith("Cause: gate errors has no data")
    assert sent.body.endswith(f"Next: executor approve {gated.id} --wave=canary --reason=WHY --wait")

    for _ in range(5):
        gated.release()
        gated.hold()
    assert ops.news(bench) == []
    end_quiet_time()
    assert [message.title for message in ops.news(bench)] == [sent.title]
    end_quiet_time()
    assert ops.news(bench) == []
    assert topics_of(ops) == ["approval"] * 2


def test_a_paused_plan_whose_gate_fails_is_announced_once_and_again_when_it_has_rolled_back(bench, ops):
    gated = Gated(bench, ops.target, on_failure="rollback_all")
    bench.client.pause(gated.id)
    assert ops.news(bench) == []
    gated.fail()

    (sent,) = ops.news(bench)

    assert sent.title == "Plan routing 2 was stopped, and has not ended"
    assert sent.body.startswith(f"Cause: {BREACH}\nWaiting: ")
    assert sent.body.endswith(f"Next: executor resume {gated.id} --wait")
    assert (ops.news(bench), topics_of(ops)) == ([], ["stopped"])
    bench.client.resume(gated.id)
    gated.drain()
    assert [sent.title for sent in ops.news(bench)] == ["Plan routing 2 was stopped and rolled back"]


def test_a_paused_plan_that_is_about_to_end_by_itself_gives_only_its_last_message(bench, ops, monkeypatch):
    def pause_and_fail(context):
        bench.client.pause(plan_id)
        raise ValueError("no")

    bench.probes["a"] = pause_and_fail
    # The stage's worker dies before it can end the plan.
    monkeypatch.setattr("executor.engine.advance.advance", lambda *arguments: False)
    plan_id = bench.submit(change(max_failures=0))
    (message,) = bench.take()
    bench.run(message)

    assert (bench.status(plan_id), ops.news(bench)) == ("PAUSED", [])
    bench.drain()
    assert [sent.title for sent in ops.news(bench)] == ["Plan routing 2 was stopped"]


def test_a_paused_plan_that_passes_its_budget_is_announced_although_it_records_no_event(bench, ops):
    def pause_and_fail(context):
        bench.client.pause(plan_id)
        raise ValueError("no")

    bench.probes["a"] = pause_and_fail
    plan_id = bench.submit(change(on_failure="rollback_all"))
    bench.drain()

    (sent,) = ops.news(bench)

    assert sent.body.startswith("Cause: 1 failed, and max_failures allows 0")
    assert topics_of(ops) == ["stopped"]


def test_a_rollback_that_no_worker_takes_is_announced_after_a_while(bench, ops):
    bench.fail("a", "t1")
    plan_id = bench.submit(change(on_failure="rollback_all"))
    for _ in range(2):
        bench.run(*bench.take())
    bench.take()
    assert (bench.status(plan_id), ops.news(bench)) == ("ROLLING_BACK", [])

    (sent,) = ops.news(bench, still_for=PATIENCE_MILLIS)

    assert sent.title == "Plan routing 2 is stuck in its rollback"
    assert sent.body.endswith("Next: executor worker")
    assert topics_of(ops) == ["stopped", "rollback"]


def test_a_rollback_that_fails_says_so_with_its_cause(bench, ops):
    bench.fail("a", "t2")
    bench.fail("undo a", "t0", "t1", code="NO_WAY_BACK")
    bench.ended(change(on_failure="rollback_all"))

    (sent,) = ops.news(bench)

    assert sent.title == "Plan routing 2 has failed in its rollback"
    assert sent.body.splitlines()[:2] == [
        "Cause: 1 failed, and max_failures allows 0",
        "Then: a rollback failed",
    ]
    assert "2 x NO_WAY_BACK" in sent.body
    assert topics_of(ops) == ["stopped", "rollback", "ended"]


def test_a_rollback_that_leaves_effects_says_so(bench, ops):
    plan_id = bench.ended(plan(stage("a", probe("a")), name="routing", before=[probe("snapshot")]))
    ops.news(bench)
    bench.client.rollback(plan_id)
    bench.drain()

    (sent,) = ops.news(bench)

    assert (sent.title, sent.tone) == (
        "Plan routing 2 was rolled back on request, but effects remain",
        "warning",
    )
    assert "Not undone: effects of 1 tenant, 'before'" in sent.body


@pytest.mark.parametrize(
    ("action", "tenants", "words", "topics"),
    [
        ("rollback", None, "was rolled back on request", ["rollback", "ended"]),
        ("cancel", None, "was cancelled", ["ended"]),
        ("rollback", ["t0"], "has ended, with tenants rolled back on request", ["rollback", "ended"]),
        ("cancel", ["t2"], "has ended, with tenants cancelled on request", ["ended"]),
    ],
)
def test_what_a_person_asks_for_is_no_failure_and_names_them(bench, ops, action, tenants, words, topics):
    plan_id = bench.submit(change(**{"finally": [probe("flush")]}))
    bench.run(*bench.take())
    getattr(bench.client, action)(plan_id, tenants=tenants, reason="wrong day")
    bench.drain()

    (sent,) = ops.news(bench)

    assert (sent.title, sent.tone) == (f"Plan routing 2 {words}", "info")
    assert re.match(r"Asked by \S+: wrong day\n", sent.body)
    assert "fail" not in sent.body.lower()
    assert topics_of(ops) == topics


def test_only_the_plans_that_match_a_pattern_are_announced(bench, channel):
    channel.configure(ops={"plans": ["rout*", "billing"]})
    channel.deliver(bench)
    for name in ("routing", "billing-eu", "billing"):
        bench.ended(change(name=name))

    assert sorted(sent.title.split()[1] for sent in channel.news(bench)) == ["billing", "routing"]


def test_late_messages_describe_their_own_moments(bench, ops):
    bench.fail("a", "t2")
    plan_id = bench.ended(change(waves=[WAVES[0], {"name": "rest", "approve": True}]))
    bench.client.approve(plan_id)
    bench.drain()
    bench.probes.clear()
    bench.client.retry(plan_id)
    bench.drain()

    asked, failed, completed = ops.news(bench)

    assert "Tenants: 3 in all" in asked.body
    assert "Tenants: 2 completed, 1 failed" in failed.body
    assert "Last failure, t2: BROKEN: broken" in failed.body
    for late in (asked, failed):
        assert late.body.endswith(f"moved on, and is now COMPLETED.\nNext: executor tasks {plan_id}")
    assert "Since then" not in completed.body


def test_a_plan_that_was_archived_while_no_worker_ran_is_still_announced_by_name(bench, ops):
    bench.fail("a", "t1")
    plan_id = bench.ended(change(on_failure="rollback_all"))
    bench.client.archive(plan_id)

    (sent,) = ops.news(bench)

    assert sent.title == "Plan routing 2 was stopped and rolled back"
    assert sent.body.startswith("Cause: 1 failed, and max_failures allows 0\nTenants: ")
    assert "Whether the rollback left effects could no longer be checked." in sent.body
    assert sent.body.endswith(f"Since then, the plan has been archived.\nNext: executor status {plan_id}")


def test_a_plan_that_expired_while_no_worker_ran_is_announced_by_id(bench, ops):
    plan_id = bench.ended(change())
    end_retention(bench, plan_id)

    (sent,) = ops.news(bench)

    assert sent.title == f"Plan {plan_id} has completed"
    assert sent.body.startswith("Tenants: 3 completed")


def test_a_message_keeps_its_details_if_its_plan_expires_while_the_receiver_is_down(bench, channel):
    channel.configure(ops={"retry": {"max_retries": 0}})
    channel.deliver(bench)
    channel.target.on("/ops", Reply(503), Reply())
    bench.fail("a", "t1")
    plan_id = bench.ended(change())
    (refused,) = channel.news(bench)
    end_retention(bench, plan_id)

    (letter,) = bench.client.subscriptions.redrive("notification.ops")
    (sent,) = channel.news(bench)

    assert (letter.code, letter.plan_id, sent.title) == ("HTTP_503", plan_id, refused.title)
    assert "For example, t1: broken" in sent.body
    assert sent.body.endswith("Since then, the plan's retention has ended.\nNext: executor plans")


def test_changes_that_left_the_feed_unread_are_announced(bench, ops):
    bench.ended(change())
    bench.redis.xtrim("executor:feed", 0, approximate=False)

    assert [sent.title for sent in ops.news(bench)] == ["Messages may have been missed"]


def test_the_events_of_tasks_are_neither_queued_nor_decoded(bench, channel, monkeypatch):
    channel.configure(ops={})
    channel.deliver(bench)
    bench.ended(change(tenants=40, max_concurrency=10))
    decoded, plan_views = [], describe.plan_views
    monkeypatch.setattr(describe, "plan_views", lambda *entry: decoded.append(entry) or plan_views(*entry))

    assert len(channel.news(bench)) == len(decoded) == 1
    assert bench.redis.hget("executor:subscription:notification.ops", "posted") == "1"


@pytest.mark.parametrize(
    ("action", "words"),
    [("rollback", "was rolled back, but its 'finally' has failed"), ("cancel", "has failed")],
)
def test_a_finally_that_fails_after_a_request_is_a_stop_and_keeps_the_request(bench, ops, action, words):
    plan_id = bench.submit(change(**{"finally": [probe("flush")]}))
    bench.run(*bench.take())
    bench.fail("flush")
    getattr(bench.client, action)(plan_id, reason="wrong day")
    bench.drain()

    (message,) = ops.news(bench)
    assert message.title.endswith(words)
    assert "wrong day" in message.body
    assert "stopped" in topics_of(ops)


@pytest.mark.parametrize("tenants", [["t1"], None])
def test_a_cancel_does_not_hide_that_the_budget_had_stopped_the_plan(bench, ops, tenants):
    bench.fail("a", "t0")
    plan_id = bench.submit(change(max_concurrency=2, max_failures=0) | {"stages": probed("a", "b")})
    bench.run(*(messages := bench.take())[1:])
    bench.run(messages[0])
    bench.client.cancel(plan_id, tenants=tenants, reason="it hangs")
    bench.drain()

    (message,) = ops.news(bench)
    assert (message.tone, "was stopped" in message.title) == ("failure", True)
    assert "stopped" in topics_of(ops)


def test_a_cancel_of_the_last_tenant_does_not_hide_the_failures_of_the_others(bench, ops):
    bench.fail("a")
    bench.client.freezes.add("sale", reason="sale", tenants=["t2"])
    plan_id = bench.ended(change())
    bench.client.cancel(plan_id, tenants=["t2"], reason="has left")
    bench.drain()

    (message,) = ops.news(bench)
    assert (message.tone, message.title.endswith("has ended with failures")) == ("failure", True)


def test_an_outage_says_that_it_may_pass_and_a_breach_suggests_a_rollback(ops, rollout, prometheus):
    # One server is both the channel and Prometheus.
    ops.target.on("/", lambda seen: prometheus._answer(seen) if "/api/v1/" in seen.path else Reply())
    rollout.start()
    healthy, rollout.prometheus.values = rollout.prometheus.values, {}
    rollout.end_bake()
    (held,) = ops.news(rollout.bench)
    rollout.prometheus.values = healthy | {"t0": BROKEN}
    rollout.look()
    (stopped,) = ops.news(rollout.bench)

    assert "It goes on by itself if the data comes back." in held.body
    assert stopped.body.endswith(f"Next: executor rollback {rollout.id} --wait")
