"""A failover can lose one script of a long job, and the job's next script then reaches the new primary."""

from itertools import count

import pytest
from redis import Redis

from executor import Refused
from executor.engine.advance import advance
from executor.ledger.connection import Connection
from tests.support.plans import plan


@pytest.fixture
def lose(redis_server, monkeypatch):
    def arrange(script, number):
        """That call of the script is undone, just before the next call that writes for the same job."""
        run, calls, before = Connection.run, count(1), {}

        def losing(self, name, /, **input):
            with Redis.from_url(redis_server.url) as redis:
                if before and name in (script, "ledger/plan/accept"):
                    lost.append(script)
                    redis.flushdb()
                    for key in list(before):
                        redis.restore(key, 0, before.pop(key))
                if name == script and next(calls) == number:
                    before.update({key: redis.dump(key) for key in redis.keys("*")})
            return run(self, name, **input)

        monkeypatch.setattr(Connection, "run", losing)

    lost = []
    yield arrange
    assert lost


@pytest.mark.parametrize("chunk", [1, 2])
def test_a_plan_that_has_lost_a_chunk_of_its_tasks_is_not_accepted(bench, lose, chunk):
    lose("ledger/plan/add_tasks", chunk)

    with pytest.raises(Refused, match="Redis lost part of it"):
        bench.submit(plan(tenants=300))

    assert not bench.client.plans()


def test_a_cancel_goes_back_for_a_chunk_that_was_lost(bench, lose):
    plan_id = bench.submit(plan(tenants=150), hold=True)
    lose("ledger/plan/amend", 2)

    bench.client.cancel(plan_id)
    advance(bench.engine, plan_id, 60)

    assert set(bench.statuses(plan_id)) == {"CANCELLED"}
