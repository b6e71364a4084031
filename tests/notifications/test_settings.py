"""Setting a notification up, trying it, and keeping its URL secret."""

import logging
import sys
from pathlib import Path

import pytest

from executor import BadInput, ExecutorError, NotFound
from executor.domain.outcomes import StepError
from executor.notifications.message import Message, Tone
from executor.notifications.receiver import Receiver
from executor.settings import NotificationSettings, Settings
from tests.support.cli import as_json, typed
from tests.support.docs import blocks
from tests.support.keys import snapshot
from tests.support.plans import plan
from tests.support.processes import unused_port
from tests.support.target import Reply

MESSAGE = Message(title="Title", tone=Tone.INFO, lines=["Line"])


def test_variables_complete_the_table_of_the_manual(monkeypatch):
    Path("executor.toml").write_text(blocks("docs/reference/notices.md", "toml")[0])
    monkeypatch.setenv("EXECUTOR_NOTIFICATIONS__OPS__URL", "json://127.0.0.1/hush")
    monkeypatch.setenv("EXECUTOR_NOTIFICATIONS__OPS__ON", "stopped,approval")

    settings = Settings.load()

    ops = settings.notifications["ops"]
    assert (ops.url, ops.plans, ops.on) == ("json://127.0.0.1/hush", ("routing*",), ("stopped", "approval"))
    assert "hush" not in repr(settings)


@pytest.mark.parametrize(
    ("table", "fault"),
    [
        ({"on": ["stoped"]}, "ops.on.0: must be 'approval', 'stopped', 'rollback' or 'ended'"),
        ({"on": []}, "ops.on: is empty"),
        ({"plans": []}, "ops.plans: is empty"),
        ({"plan": "x"}, "ops.plan: unknown key"),
    ],
)
def test_a_wrong_key_is_refused(channel, table, fault):
    channel.configure(ops=table)

    with pytest.raises(BadInput, match=fault) as raised:
        Settings.load()

    assert "hush" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "fault"),
    [
        (None, "EXECUTOR_NOTIFICATIONS__OPS__URL"),
        ("hush", "a `url` that Apprise cannot use"),
        ("slak://hush/hush/hush", "a `url` that Apprise cannot use"),
        ("tgram://hush", "a `url` that Apprise cannot use"),
    ],
)
def test_a_bad_url_stops_a_worker_and_is_a_fault_in_doctor(redis_server, channel, caplog, url, fault):
    caplog.set_level(1)
    channel.configure(ops={"url": url})

    with pytest.raises(BadInput) as raised:
        typed("worker")

    said = str(raised.value), typed("doctor --json", code=1)

    assert all(fault in text for text in said)
    assert "hush" not in "".join([*said, caplog.text])


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)

    with pytest.raises(BadInput, match=r"Notification ops needs Apprise.*rollout-executor\[notify\]"):
        Receiver("ops", NotificationSettings(url="json://127.0.0.1"))


def test_a_test_message_needs_no_redis_and_reports_a_refusal(channel):
    channel.configure(ops={})
    channel.target.on("/ops", Reply(), Reply(), Reply(403))

    assert "sent through JSON" in typed("subscription test ops")
    assert as_json("subscription test notification.ops")["service"] == "JSON"
    with pytest.raises(ExecutorError, match="the receiver answered 403"):
        typed("subscription test ops")
    with pytest.raises(NotFound, match="no notification 'opps'"):
        typed("subscription test opps")
    assert channel.messages()[0].title == "Test of Executor's notification ops"


def test_the_url_is_in_no_log_key_dead_letter_or_finding(bench, channel, redis_server, caplog):
    caplog.set_level(logging.DEBUG)
    once = {"retry": {"max_retries": 0}}
    channel.configure(ops=once, down={**once, "url": f"json://ann:hush@127.0.0.1:{unused_port()}/hush"})
    channel.target.on("/ops", lambda request: Reply(404, f"no such path: {request.path}"))
    channel.deliver(bench)
    bench.ended(plan())

    channel.deliver(bench)

    letters = [typed(f"subscription dead notification.{name} --json") for name in ("ops", "down")]
    assert ("HTTP_404" in letters[0], "CONNECTION" in letters[1]) == (True, True)
    doctor = typed("doctor --json")
    assert "notification.ops has 1 dead letters" in doctor
    assert "hush" not in "".join([*letters, doctor, caplog.text, repr(snapshot(redis_server, "*"))])


def test_a_receiver_that_never_finishes_its_answer_is_given_up(channel):
    channel.target.hold("/ops")

    with pytest.raises(StepError, match=r"no answer within 0\.05s"):
        Receiver("ops", NotificationSettings(url=channel.url("ops"), timeout=0.05)).send(MESSAGE)


def test_a_caller_cannot_take_a_notifications_events(client):
    with pytest.raises(BadInput, match="those of notifications"):
        client.subscribe("notification.ops")
