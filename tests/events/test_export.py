from collections import Counter
from datetime import datetime
from itertools import chain, groupby

import pytest

from executor import BadInput, Overloaded
from tests.support.bench import probe
from tests.support.plans import plan, stage


@pytest.fixture
def settings():
    return {"quota__tasks": 3}


@pytest.fixture
def eventful(bench):
    """Refused once; t0 completes after a retry and is rolled back; t1 is a dead letter."""
    spec = plan(stage("switch", probe("a"), rollback=[probe("undo")]), tenants=2, retry={"max_retries": 1})
    bench.submit(plan(tenants=["x", "y"]))
    with pytest.raises(Overloaded):
        bench.submit(spec)
    bench.drain()
    bench.fail("a", transient=True)
    plan_id = bench.ended(spec)
    bench.fail("a", "t1")
    bench.wake()
    bench.drain()
    bench.client.rollback(plan_id, tenants="t0")
    bench.drain()
    return plan_id


def test_the_graph_has_every_kind_of_node_and_relationship(bench, eventful):
    (rows,) = bench.client.export(eventful, format="neo4j")

    nodes = Counter(row["labels"][0] for row in rows if row["type"] == "node")
    events = list(bench.client.events(eventful))
    assert nodes == {
        "Plan": 1,
        "Task": 2,
        "Event": len(events),
        "QueueEnqueue": 3,
        "QueueDequeue": 3,
        "RetryAttempt": 2,
        "DeadLetter": 1,
        "Compensation": 2,
        "BackpressureEvent": 1,
    }
    links = {(row["start"]["id"], row["label"], row["end"]["id"]) for row in rows if row["type"] != "node"}
    assert {link[1] for link in links} == {
        "EMITS",
        "CAUSAL",
        "RETRIES",
        "DEAD_LETTERED",
        "COMPENSATES",
        "APPLIES_TO",
    }
    started, undone = (
        next(event.id for event in events if event.type == type)
        for type in ("TaskStageStarted", "TaskUndoCompleted")
    )
    assert (f"{undone}:Compensation", "COMPENSATES", started) in links
    queues = {row["properties"].get("queue") for row in rows}
    assert queues == {None, "executor.stages", "executor.rollback"}


def test_chunks_are_as_apoc_reads_them_and_ids_are_stable(bench, eventful):
    chunks = list(bench.client.export(eventful, format="NEO4J", chunk_size=5))

    made = set()
    for row in chain(*chunks):
        properties = row["properties"]
        assert all(type(value) in (str, int) for value in properties.values())
        assert datetime.fromisoformat(properties["valid_time"]) <= datetime.fromisoformat(
            properties["record_time"]
        )
        if (
            row["type"] == "relationship"
        ):  # APOC matches its ends by label and id, and passes over what it lacks.
            assert {(*row[end]["labels"], row[end]["id"]) for end in ("start", "end")} <= made
        key = (*row.get("labels", ()), row["id"])
        assert key not in made
        made.add(key)
    assert all(
        [kind for kind, _ in groupby(row["type"] for row in rows)] == ["node", "relationship"]
        for rows in chunks
    )

    bench.client.restore(bench.client.archive(eventful)[0].file)
    (whole,) = bench.client.export(eventful, format="neo4j")
    assert sorted(whole, key=str) == sorted(chain(*chunks), key=str)


def test_a_task_that_undoes_itself_is_no_dead_letter(bench):
    bench.fail("a")
    plan_id = bench.ended(plan(stage("switch", probe("a")), on_failure="rollback"))

    assert "DeadLetter" not in str(list(bench.client.export(plan_id, format="neo4j")))


def test_jsonl_is_the_events(bench, eventful):
    rows = chain(*bench.client.export(eventful, chunk_size=7))

    assert list(rows) == [event.model_dump(mode="json") for event in bench.client.events(eventful)]
    with pytest.raises(BadInput, match="did you mean 'neo4j'"):
        bench.client.export(eventful, format="neo")
