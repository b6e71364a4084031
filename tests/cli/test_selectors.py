"""Catching up from the command line, Python and Celery, on a real worker."""

import pytest
from celery import Celery

from executor import NothingBehind
from tests.support.cli import executor, reported, saved
from tests.support.plans import plan
from tests.support.requests import QUEUE, SUBMIT


def test_behind_takes_the_rest_and_then_has_nothing_to_do(client, start_worker, redis_server):
    start_worker(pool="threads")
    spec = plan(tenants=4, waves=[{"name": "canary", "size": 1}])
    file = saved(spec)
    assert client.run(spec, only="t0").total == 1
    with Celery(broker=redis_server.url, backend=redis_server.url) as other:

        def send(spec, **selectors):
            return other.send_task(SUBMIT, [spec], selectors, queue=QUEUE).get(60)

        assert client.wait(send({**spec, "version": "3"}, only=["t1"])).total == 1
        assert send(spec, only=["t0"], behind=True) is None

    assert "2 of 4 tenants selected" in executor("diff", file, "--behind", "--exclude", "t1").stdout
    told = executor("run", file, "--behind").stderr

    assert "3 of 4 tenants selected; 1 already at version 2." in told
    assert "takes 1 tenant back from a later version" in told
    assert executor("run", file, "--behind").stdout.startswith("Nothing is behind")
    assert reported("submit", file, "--behind")["nothing_behind"] is True
    assert "Nothing is behind" in executor("validate", file, "--behind").stdout
    assert reported("diff", file, "--behind")["tenants"] == []
    with pytest.raises(NothingBehind) as nothing:
        client.submit(spec, behind=True)
    assert (nothing.value.result.selection.current, len(client.plans())) == (4, 3)
