"""Real workers send each message, whatever becomes of them and of the receivers."""

import pytest

from executor import Client
from tests.support.cli import _on_path_and_leaving_nothing_running, installed, saved
from tests.support.plans import plan, post, stage
from tests.support.target import Reply
from tests.support.waiting import until

__all__ = ["_on_path_and_leaving_nothing_running"]


@pytest.mark.parametrize("settings", [{"lease_seconds": 2}])
def test_messages_outlast_a_dead_worker_and_an_outage_and_a_hanging_receiver_delays_nothing(
    start_worker, channel, target, redis
):
    def pause_and_refuse(request):
        client.pause("routing")
        return Reply(400)

    target.on("/call", pause_and_refuse)
    channel.configure(ops={"retry": {"delay": "20ms"}}, hangs={"timeout": 300})
    target.hold("/hangs")
    cut_off = target.hold("/ops")
    with Client() as client:
        client.cancel(client.submit(plan(name="early"), hold=True).id)
        first = start_worker(concurrency=1)
        until(channel.messages)
        first.kill()
        redis.delete("executor:leader:stall-watcher")
        target.on("/ops", Reply(503), Reply())
        cut_off.set()

        workers = [start_worker(concurrency=1) for _ in range(2)]
        until(lambda: client.subscriptions.get("notification.ops").delivered)
        assert [sent.title for sent in channel.messages()] == ["Plan early 2 was cancelled"] * 3

        ids = [client.submit(plan(name=f"late-{number}")).id for number in range(6)]
        until(lambda: client.subscriptions.get("notification.ops").delivered == 1 + len(ids))
        assert sorted(sent.title for sent in channel.messages()[3:]) == [
            f"Plan late-{number} 2 has completed" for number in range(6)
        ]

        call = stage("call", post(target, "call"))
        client.submit(plan(call, name="routing", tenants=2, max_concurrency=1, on_failure="rollback_all"))
        until(lambda: channel.messages()[-1].title == "Plan routing 2 was stopped, and has not ended")
        assert client.subscriptions.get("notification.hangs").delivered == 0

    for worker in workers:
        worker.kill("SIGTERM")
    until(lambda: all(worker.status != "running" for worker in workers), timeout=20)
    assert not any("hush" in worker.logs() or "The shutdown has taken" in worker.logs() for worker in workers)


def test_run_sends_its_plans_message_before_it_exits(channel):
    channel.configure(ops={})

    installed("run", saved(plan(name="routing")))

    assert [sent.title for sent in channel.messages()] == ["Plan routing 2 has completed"]
