"""Requests on the control queue, through a failover."""

import pytest

from tests.support.requests import GATED, Gate, submit
from tests.support.waiting import until


@pytest.mark.parametrize("settings", [{"lease_seconds": 2}])
def test_a_request_in_hand_and_one_sent_after_a_failover_are_answered(redis_server, client, start_worker):
    sender, gate = client._system.get().celery, Gate("after")
    start_worker(pool="threads", **GATED)
    in_hand = submit(sender, "in-hand")
    gate.reached()

    redis_server.fail_over()
    # Until the client has heard of it, what it sends goes to the old primary.
    until(lambda: _port_in_use(client) == redis_server.replica.port)
    gate.open()
    sent = [in_hand, submit(sender, "later")]

    until(lambda: all(result.ready() for result in sent))
    assert {result.get() for result in sent} == {found.id for found in client.plans()}


def _port_in_use(client):
    with client._system.get().connection.redis() as redis:
        return redis.info("server")["tcp_port"]
