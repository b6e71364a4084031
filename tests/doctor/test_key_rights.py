"""What `doctor` says of a Redis user that lacks the keys of Celery's remote control or events."""

import pytest

from tests.support.acl import CONTROL, EVENTS, KOMBU, LEDGER, QUEUES, RESULTS, allow


def faults(client):
    return [finding.message for finding in client.doctor() if finding.status == "fault"]


@pytest.mark.parametrize(
    ("granted", "missing"),
    [
        ([], "*.pidbox*, celeryev.*"),
        ([EVENTS], "*.pidbox*"),
        ([CONTROL], "celeryev.*"),
        # This one leaves out the lists that kombu keeps for a queue's priorities.
        (["~*.pidbox", EVENTS], "*.pidbox*"),
    ],
)
def test_the_missing_patterns_are_a_fault(redis, client, granted, missing):
    allow(redis, LEDGER, QUEUES, RESULTS, KOMBU, *granted)

    [fault] = faults(client)

    assert f"is denied {missing}, which workers need" in fault


@pytest.mark.parametrize("control", [CONTROL, "~*.celery.pidbox*"])
def test_a_user_with_every_pattern_has_no_fault(redis, client, control):
    allow(redis, LEDGER, QUEUES, RESULTS, KOMBU, control, EVENTS)

    assert faults(client) == []
    assert redis.acl_log() == []
