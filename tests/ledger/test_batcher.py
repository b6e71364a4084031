"""Claims and commits that share a script leave the ledger as they would one by one."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from executor.domain.errors import Overloaded, Rejected
from executor.ledger.batcher import Batcher
from executor.ledger.connection import script_input
from tests.support.bench import probed
from tests.support.plans import plan
from tests.support.waiting import until


def gather(send, items):
    """Calls a Batcher with all items, while its first batch is under way. Returns futures and batches."""
    batches, gate = [], threading.Event()

    def sending(batch):
        batches.append([text for (text,) in batch])
        gate.wait(60)
        return send(batches[-1])

    batcher, futures = Batcher(sending), []
    with ThreadPoolExecutor(len(items)) as threads:
        for item in items:
            futures.append(threads.submit(batcher.call, item))
            until(lambda: batches and len(batcher._items) == len(futures))
        gate.set()
    return futures, batches


def test_items_that_arrive_meanwhile_form_the_next_batch():
    futures, batches = gather(lambda batch: [text.upper() for text in batch], "abcd")

    assert [future.result() for future in futures] == list("ABCD")
    assert batches == [["a"], ["b", "c", "d"]]


def test_unanswered_items_are_sent_again_and_none_is_an_answer():
    futures, batches = gather(lambda batch: [None], "abc")

    assert [future.result() for future in futures] == [None] * 3
    assert batches == [["a"], ["b", "c"], ["c"]]


def test_large_items_make_short_batches():
    _, batches = gather(lambda batch: batch, ["x" * 300_000] * 3)

    assert list(map(len, batches)) == [1, 1, 1]


def test_a_batch_that_fails_raises_in_each_of_its_threads():
    def send(batch):
        raise Rejected("no")

    futures, _ = gather(send, "abc")

    assert [str(future.exception()) for future in futures] == ["no"] * 3
    assert len({id(future.exception()) for future in futures}) == 3


def claim_together(bench, messages):
    items = [
        [script_input(id=sent.task_id, stage=sent.stage, epoch=sent.epoch, token="t")] for sent in messages
    ]
    answers = []
    while len(answers) < len(items):
        # A repeat of the first keeps the rest a batch of several.
        rest = [*items[len(answers) :], items[0]]
        answers += bench.system.connection.run_batch("ledger/task/claim", rest)
    return answers[: len(items)]


def test_an_item_that_fails_spoils_no_other(bench, redis):
    plan_id = bench.submit(plan(tenants=3))
    messages = bench.take()
    redis.set(f"executor:task:{plan_id}-1", "damaged")

    first, second, third = claim_together(bench, messages)

    assert isinstance(second, Rejected)
    assert "WRONGTYPE" in str(second)
    assert [json.loads(answer[2])["value"]["tenant"]["id"] for answer in (first, third)] == ["t0", "t2"]
    assert redis.hgetall(f"executor:plan:{plan_id}:places") == {"leased:": "2", "sent:": "1"}


def test_a_full_redis_refuses_a_batch_and_nothing_is_written(bench, redis):
    plan_id = bench.submit(plan(tenants=3))
    messages = bench.take()
    redis.config_set("maxmemory", 1)

    with pytest.raises(Overloaded):
        claim_together(bench, messages)

    assert redis.hgetall(f"executor:plan:{plan_id}:places") == {"sent:": "3"}
    assert redis.zcard("executor:sent") == 3


@pytest.mark.parametrize("more", [{}, {"max_concurrency_per": {"group": 7}}, {"max_failures": 5}])
def test_plans_whose_stages_run_at_once_agree_with_their_events(bench, more):
    bench.fail("b", *(f"t{number}" for number in range(0, 90, 9)))
    tenants = [{"id": f"t{number}", "group": number % 4} for number in range(90)]
    terms = {"max_concurrency": 40, "max_failures": "100%", "on_failure": "rollback"} | more
    plan_ids = [bench.submit(plan(*probed("a", "b"), tenants=tenants, **terms)) for _ in range(2)]
    bench.system.backlog.register("bench", ["executor.stages", "executor.rollback"], 256)

    with ThreadPoolExecutor(64) as threads:
        while messages := bench.take():
            list(threads.map(bench.run, messages))

    for plan_id in plan_ids:
        assert bench.status(plan_id) in ("FAILED", "PARTIAL_FAILED")
        assert bench.client.replay(plan_id).differences == []
    assert bench.redis.hgetall("executor:holders") == bench.redis.hgetall("executor:unfinished") == {}
