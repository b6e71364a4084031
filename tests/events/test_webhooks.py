"""What the Standard Webhooks specification asks of a sender."""

from base64 import b64encode

import pytest

from executor import BadInput, NotFound
from executor.events.webhooks import SignedPoster
from executor.net.http.client import HttpClient, trusting
from executor.settings import WebhookSettings
from tests.support.cli import as_json, typed
from tests.support.metrics import scrape
from tests.support.plans import plan
from tests.support.target import Reply


def secret(size):
    return "whsec_" + b64encode(b"\xfb" * size).decode()


def sender(url, *secrets):
    return SignedPoster("ops", WebhookSettings(url=url, secret=secrets), HttpClient(trusting(None)))


@pytest.mark.parametrize(
    ("secrets", "cause"),
    [
        ([secret(23)], "has 23 bytes, and needs at least 24"),
        ([secret(32), secret(8)], "has 8 bytes"),
        (["whsec_"], "has 0 bytes"),
        (["correct-horse-battery-staple-and-then-some"], "is not base64"),
        (["é" * 40], "is not base64"),
        ([], "is missing"),
    ],
)
def test_a_weak_secret_is_refused_without_being_shown(target, secrets, cause):
    with pytest.raises(BadInput, match=f"{cause}.*EXECUTOR_WEBHOOKS__OPS__SECRET.*openssl rand") as raised:
        sender(target.url, *secrets)

    assert not any(
        secret.removeprefix("whsec_") in str(raised.value) for secret in secrets if secret != "whsec_"
    )


@pytest.mark.parametrize("text", [secret(24), secret(25).rstrip("="), secret(32)[6:], secret(100)])
def test_a_secret_of_24_bytes_is_enough_with_or_without_prefix_and_padding(target, text):
    sender(target.url, text)


def test_410_disables_a_webhook_and_keeps_its_events_until_a_person_enables_it(bench, target):
    client, send = bench.client, sender(target.url, secret(32))

    def deliver():
        """As a worker that has just started would."""
        client.subscribe("ops", "Plan*", retry={"max_retries": 0}, timeout=0).run(send)

    deliver()
    target.on("/", Reply(410), Reply())
    plans = [bench.ended(plan())]
    deliver()
    plans.append(bench.ended(plan()))
    deliver()

    events = [
        event.id for plan_id in plans for event in client.events(plan_id) if event.type.startswith("Plan")
    ]
    assert len(target.requests()) == 1
    webhook = client.subscriptions.get("ops")
    assert (webhook.disabled, webhook.waiting, webhook.dead_letters) == (
        "the receiver answered 410",
        len(events),
        0,
    )
    way_on = "executor subscription enable ops"
    assert way_on in next(finding.message for finding in client.doctor() if finding.check == "subscriptions")
    assert way_on in typed("subscription list")
    assert scrape(client)["subscription_disabled ops"] == 1

    assert as_json("subscription enable ops")["disabled"] is None
    deliver()

    assert [request.headers["webhook-id"] for request in target.requests()] == [events[0], *events]
    assert scrape(client)["subscription_disabled ops"] == 0
    assert client.audit.entries()[-1].action == "subscription.enable"
    with pytest.raises(NotFound):
        client.subscriptions.enable("other")
