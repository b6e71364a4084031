"""A step reads only its own part of the journal, however long that is."""

import pytest

from executor.ledger.claims import JOURNAL
from tests.support.plans import plan, stage
from tests.support.rollbacks import roll_back

LARGE = "x" * 100_000
WRITES = {
    "a key each": lambda at: {"key": f"k{at}"},
    "one key": lambda at: {"key": "k"},
    "one hash": lambda at: {"key": "k", "field": f"f{at}"},
    "one list": lambda at: {"key": "k", "op": "lpush"},
}


def writing(stages, where=WRITES["one key"], value=""):
    steps = ({"type": "redis_write", "value": f"{at}{value}", **where(at)} for at in range(stages))
    return plan(*(stage(f"s{at}", step) for at, step in enumerate(steps)))


@pytest.mark.parametrize(("where", "archived"), [*((step, False) for step in WRITES), ("one key", True)])
def test_a_rollback_reads_each_entry_once(bench, redis, monkeypatch, where, archived):
    plan_id, decode, read = bench.ended(writing(8, WRITES[where])), JOURNAL.decode, []
    if archived:
        bench.client.restore(bench.client.archive()[0].file)
    monkeypatch.setattr(JOURNAL, "decode", lambda text: read.append(text) or decode(text))
    redis.config_resetstat()

    assert roll_back(bench, plan_id) == "ROLLED_BACK"

    assert (len(read), redis.keys("k*")) == (8, [])
    assert "cmdstat_lrange" not in redis.info("commandstats")


def test_a_journal_that_began_before_it_had_an_index_is_undone(bench, redis):
    redis.set("k", "old")
    plan_id = bench.submit(writing(4))
    for _ in range(2):
        bench.run(*bench.take())
    assert redis.delete(f"executor:journal:{plan_id}-0:index")
    bench.drain()
    # As if the server had lost all but the first write.
    redis.set("k", "0")

    assert (roll_back(bench, plan_id), redis.get("k")) == ("ROLLED_BACK", "old")


def test_large_entries_are_archived_restored_and_undone(bench, redis):
    redis.set("k", LARGE)
    plan_id = bench.ended(writing(3, value=LARGE))
    journal = bench.journal(f"{plan_id}-0")

    (archived,) = bench.client.archive()
    assert not redis.keys("executor:journal:*")
    bench.client.restore(archived.file)

    assert bench.journal(f"{plan_id}-0") == journal
    assert (roll_back(bench, plan_id), redis.get("k")) == ("ROLLED_BACK", LARGE)


def test_a_journal_of_many_pages_is_read_whole(bench):
    steps = [{"type": "redis_write", "key": f"k{at}", "value": at} for at in range(40)]
    plan_id = bench.ended(plan(stage("many", *steps)))

    assert [entry.step for entry in bench.journal(f"{plan_id}-0")] == list(range(40))
