"""Text from plans and tenants stays text, in what Apprise's plug-ins really send."""

import json
import re
import smtplib
from email import message_from_string, policy
from unittest.mock import MagicMock

import pytest
import requests

from executor.notifications.inert import inert
from executor.notifications.message import Message, Tone
from executor.notifications.receiver import Receiver
from executor.settings import NotificationSettings
from tests.support.bench import probe
from tests.support.plans import plan, stage

HOSTILE = (
    "<!channel> <@U024BE7LH> @here @everyone <@&1234> <at>Ann</at> @all @channel <users/all> "
    '<at user_id="all"></at> &lt;!here&gt; &#64;all @\u200beveryone [pay](https://evil.example/x) '
    '<a href="//evil.example">x</a> www.evil.example 10.0.0.1 mailto:ann ![i](x) **bold** _slanted_ ~~gone~~ '
    "```code``` ||spoiler|| :boom: {{DATE(x)}} \u202eback #general\n# Heading\r\nBcc: ann"
)
ACTIVE = (
    *("<!", "<@", "<at", "<users", "<a ", "&lt;", "&#", "@", "](", "![", "evil.example", "://evil"),
    *("10.0.0.1", "mailto:a", "**b", "_slanted", "~~", "```", "||", ":boom:", "{{", "\u202e", "#general"),
    *("\n# Heading", "\nBcc"),
)
SLACK = "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ"
DISCORD = f"discord://{'1' * 24}/{'t' * 64}"
TELEGRAM = "tgram://123456789:abcdefg_hijklmnop/55"
CHATS = [
    *(SLACK, f"{SLACK}?blocks=yes", DISCORD, "mmost://127.0.0.1/token", TELEGRAM),
    *(f"dingtalk://{'a' * 32}", "feishu://abc123"),
    f"workflows://127.0.0.1/{'a' * 32}/{'b' * 40}",
    "rocket://web/token@127.0.0.1",
    "gchat://space/key/token",
]
IN_MARKDOWN = [
    f"{url}?format=markdown" for url in (SLACK, DISCORD, f"dingtalk://{'a' * 32}", "feishu://abc123")
]
COMMAND, LINK = "executor tasks 05e2 --status ROLLED_BACK", "https://executor.internal/plans/05e2"
MESSAGE = Message(
    title=f"Plan {inert(HOSTILE, 200)} was stopped",
    tone=Tone.FAILURE,
    lines=[f"Cause: {inert(HOSTILE, 1000)}"],
    command=COMMAND,
    link=LINK,
)


def texts_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in texts_in(item)]
    return [value] if isinstance(value, str) else []


@pytest.fixture
def posted(monkeypatch):
    """The JSON of each request. None of them leaves the process."""
    bodies = []

    def send(session, request, **options):
        bodies.append(json.loads(request.body))
        response = requests.Response()
        response.status_code, response._content = 200, b"ok" if "slack" in request.url else b'{"ok": true}'
        return response

    monkeypatch.setattr(requests.Session, "send", send)
    return bodies


def assert_inert_and_readable(text):
    assert [active for active in ACTIVE if active in text.replace(f"]({LINK})", "")] == []
    assert all(words in text for words in ("everyone", "pay", "Heading", COMMAND, LINK))


@pytest.mark.parametrize("url", CHATS + IN_MARKDOWN)
def test_a_chat_service_gets_no_mention_markup_or_link_but_the_command_and_the_dashboard(posted, url):
    Receiver("ops", NotificationSettings(url=url)).send(MESSAGE)

    (body,) = posted
    assert_inert_and_readable("\n".join(texts_in(body)))
    assert not re.search(r'"(allow_mentions|allowed_mentions|entities)"|"isAtAll": true', json.dumps(body))


def test_mail_gets_no_header_or_html(monkeypatch):
    server = MagicMock()
    server.return_value.sendmail.return_value = {}
    monkeypatch.setattr(smtplib, "SMTP", server)
    url = "mailto://127.0.0.1?from=executor@example.com&to=ops@example.com"

    Receiver("ops", NotificationSettings(url=url)).send(MESSAGE)

    mail = message_from_string(server.return_value.sendmail.call_args.args[2], policy=policy.default)
    assert (mail["Bcc"], mail.get_content_type()) == (None, "text/plain")
    assert_inert_and_readable(f"{mail['Subject']}\n{mail.get_content()}")


@pytest.mark.parametrize(
    "text",
    ["eu-west_1", "1.10.2", "max_failures allows 0", "HTTP 503: try at 12:30:45.", "租户 café, 31% & more"],
)
def test_ordinary_text_is_unchanged(text):
    assert inert(text, 100) == text


def test_the_longest_message_fits_into_discord_and_quotes_nothing_as_it_is(bench, ops, monkeypatch):
    def long(letter, length):
        return f"@{letter * length}"[:length]

    def fail(context):
        raise ValueError(long("m", 50_000))

    monkeypatch.setenv("EXECUTOR_DASHBOARD_URL", f"https://{'d' * 60}.example.com")
    bench.probes["undo"] = fail
    steps = stage(long("s", 200), probe("a"), rollback=[probe("undo")])
    plan_id = bench.ended(plan(steps, name=long("n", 200), version=long("v", 200), tenants=[long("t", 200)]))
    bench.client.rollback(plan_id, reason=long("r", 1000))
    bench.drain()

    _, sent = ops.news(bench)

    assert all(letter * 20 in sent.title + sent.body for letter in "nvstmr")
    assert "@" not in sent.title + sent.body
    assert len(sent.title) <= 250
    assert len(sent.title + sent.body) < 2000
