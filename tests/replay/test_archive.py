import gzip
from pathlib import Path

import pytest

from executor import BadInput, Client, NotFound, Overloaded, Refused
from executor.ledger.connection import Connection
from executor.replay.archive.contents import Contents
from executor.replay.archive.files import ArchiveFiles
from executor.replay.writer import ProjectionWriter
from tests.support.bench import Killed, end_retention, probe
from tests.support.plans import plan, stage
from tests.support.processes import RedisServer

WRITE = {"type": "redis_write", "id": "write", "key": "cfg:{{ tenant.id }}", "value": "{{ plan.name }}"}
PUSH = {"type": "redis_write", "op": "lpush", "key": "log", "value": "{{ tenant.id }}"}
STAGES = [stage("one", WRITE, PUSH), stage("two", probe("{{ steps.write.previous or 'two' }}"))]


def everything(client, plan_id):
    views = client.status(plan_id), client.tasks(plan_id), client.dead_letters(), client.tenant("t1")
    return *views, list(client.events(plan_id)), client._system.get().celery.AsyncResult(plan_id).result


@pytest.fixture
def other(tmp_path):
    """A client of another server."""
    (tmp_path / "other").mkdir()
    server = RedisServer(tmp_path / "other")
    with Client(server.url) as client:
        yield client
    server.teardown()


@pytest.fixture
def failed(bench, redis):
    """t1 has failed in its second stage, which reads an output of its first."""
    redis.set("cfg:t1", "old")
    bench.fail("old")
    return bench.ended(plan(*STAGES, tenants=3, name="first"))


@pytest.mark.parametrize("retention_ended", [False, True])
def test_a_restored_plan_is_as_it_was_and_can_be_retried_and_undone(bench, redis, failed, retention_ended):
    client = bench.client
    running = bench.submit(plan(tenants=["other"]), hold=True)
    before = everything(client, failed)

    (archived,) = client.archive()

    assert (archived.id, archived.dead_letters, Path(archived.file).stat().st_mode & 0o777) == (
        failed,
        1,
        0o600,
    )
    assert ([view.id for view in client.plans()], client.dead_letters()) == ([running], [])
    with pytest.raises(NotFound, match=f"executor restore {archived.file}"):
        client.status(failed)
    if retention_ended:
        end_retention(bench, failed)
        assert redis.keys(f"executor:*{failed}*") + redis.keys("executor:changes:*") == []
        redis.delete(f"celery-task-meta-{failed}")

    assert client.restore(archived.file) == client.restore(archived.file)
    assert everything(client, failed) == before
    assert [view.id for view in client.plans()] == [running, failed]
    assert client.replay(failed).consistent
    bench.probes.clear()
    client.retry(failed)
    bench.drain()
    assert (bench.status(failed), bench.ran("t1")) == ("COMPLETED", ["old", "old"])
    client.rollback(failed)
    bench.drain()
    assert (redis.mget("cfg:t0", "cfg:t1"), redis.llen("log")) == ([None, "old"], 0)


def test_a_plan_is_restored_on_another_server_whole(bench, other):
    bench.serve("eu")
    tenants = [{"id": f"t{n}", "db": "a", "none": None, "ü": [1.5]} for n in range(300)]
    keys = {"waves": [{"name": "canary", "size": 2}], "queue": "eu", "max_concurrency_per": {"db": 1}}
    bench.fail("two", "t1")
    plan_id = bench.ended(plan(*STAGES, tenants=tenants, **keys))
    before, (archived,) = everything(bench.client, plan_id), bench.client.archive(to="deep/er")

    other.restore(archived.file)

    assert other.replay(plan_id).consistent
    # With no worker there, what they wait for differs.
    assert everything(other, plan_id)[2:5:2] == before[2:5:2]
    assert other.status(plan_id).counts == {"CREATED": 298, "COMPLETED": 1, "FAILED": 1}


def test_an_archived_plan_still_guards_its_key_and_supersedes_earlier_plans(bench, failed):
    spec = plan(stage("one", WRITE), tenants=3, name="second")
    later = bench.submit(spec, key="k")
    bench.drain()
    bench.client.archive(later)

    with pytest.raises(Refused, match="is archived in"):
        bench.submit(spec, key="k")
    with pytest.raises(Refused, match=f"SUPERSEDED: plan {later}"):
        bench.client.retry(failed)


def test_only_plans_that_ended_long_enough_ago_are_moved(bench, failed):
    running = bench.submit(plan(), hold=True)

    assert bench.client.archive(older_than=3600) == []
    with pytest.raises(Refused, match="Only a plan that has ended"):
        bench.client.archive(failed, running)
    assert len(bench.client.plans()) == 2


@pytest.mark.parametrize("fault", ["loses a line", "is reopened", "has drifted", "cannot be written"])
def test_nothing_is_deleted_that_was_not_read_back(bench, redis, failed, monkeypatch, fault):
    read, remove = ArchiveFiles.read, Contents.remove
    if fault == "loses a line":
        monkeypatch.setattr(
            ArchiveFiles, "read", lambda *given: (part for part in read(*given) if part.kind != "marks")
        )
    elif fault == "is reopened":
        monkeypatch.setattr(Contents, "remove", lambda *given: bench.client.retry(failed) and remove(*given))
    elif fault == "has drifted":
        redis.hincrby(f"executor:plan:{failed}:counts", "fresh", 1)

    if fault == "cannot be written":
        Path("folder").touch()
        with pytest.raises(BadInput, match="The plan stays"):
            bench.client.archive(to="folder")
    else:
        assert [(view.file, "stays" in view.error) for view in bench.client.archive(to="folder")] == [
            (None, True)
        ]

    assert len(bench.client.tasks(failed)) == 3
    assert bench.journal(f"{failed}-0")
    assert not list(Path().glob("folder/*.part"))


def test_an_older_archive_cannot_replace_a_newer_one(bench, failed):
    (older,) = bench.client.archive()
    bench.client.restore(older.file)
    bench.client.rollback(failed)
    bench.drain()
    (newer,) = bench.client.archive()

    with pytest.raises(Refused, match=f"Restore {newer.file}"):
        bench.client.restore(older.file)
    assert bench.client.restore(newer.file).status == "ROLLED_BACK"


def test_a_restore_that_is_cut_off_shows_nothing_and_can_be_repeated(bench, redis, failed, monkeypatch):
    before, (archived,) = everything(bench.client, failed), bench.client.archive()
    with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        patch.setattr(ProjectionWriter, "write_counters", lambda _: Killed.throw())
        bench.client.restore(archived.file)
    assert (bench.client.plans(), bench.client.dead_letters()) == ([], [])
    with pytest.raises(Refused, match="is being restored"):
        bench.client.restore(archived.file)

    redis.zadd("executor:sweeps", {failed: 0})
    bench.client.restore(archived.file)

    assert everything(bench.client, failed) == before


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-20], "not a whole gzip file"),
        (gzip.decompress, "not a whole gzip file"),
        (lambda data: b"", "not an archive"),
        (lambda data: gzip.compress(b"{}\n"), "damaged at line 1"),
        (lambda data: without_line(data, -1), "Its end is missing"),
        (lambda data: without_line(data, 5), "history of plan .* is damaged"),
    ],
)
def test_a_damaged_file_restores_nothing(bench, redis, failed, spoil, message):
    file = Path(bench.client.archive()[0].file)
    file.write_bytes(spoil(file.read_bytes()))
    keys = set(redis.keys())

    with pytest.raises(BadInput, match=message):
        bench.client.restore(file)

    assert [key for key in keys ^ set(redis.keys()) if ":audit" not in key] == []


def without_line(data, number):
    lines = gzip.decompress(data).splitlines(keepends=True)
    del lines[number]
    return gzip.compress(b"".join(lines))


def test_a_restore_that_is_cut_off_before_its_result_or_sent_twice_ends_whole(
    bench, redis, failed, monkeypatch
):
    (archived,), run = bench.client.archive(), Connection.run

    def twice(connection, script, /, *raw, **input):
        if script.startswith("replay/"):
            run(connection, script, *raw, **input)
        return run(connection, script, *raw, **input)

    redis.delete(f"celery-task-meta-{failed}")
    with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        patch.setattr(Connection, "run", twice)
        patch.setattr(Contents, "store_result", lambda *_: Killed.throw())
        bench.client.restore(archived.file)

    bench.client.restore(archived.file)

    assert redis.exists(f"celery-task-meta-{failed}")
    assert bench.client.replay(failed).consistent


def test_a_newer_archive_from_another_server_replaces_an_older_one(bench, failed, other):
    other.restore(bench.client.archive()[0].file)
    other.drop(plan=failed)

    assert bench.client.restore(other.archive()[0].file).dropped == 1


def test_a_plan_from_a_server_that_is_ahead_is_superseded_by_a_later_one(bench, redis):
    redis.hset("executor:fleet", "serial", bench.system.plans.now() + 3_600_000)
    bench.fail("two")
    first, (archived,) = bench.ended(plan(*STAGES)), bench.client.archive()
    redis.flushdb()
    bench.client.restore(archived.file)
    bench.ended(plan(stage("one", WRITE)))

    with pytest.raises(Refused, match="SUPERSEDED"):
        bench.client.retry(first)


def test_a_plan_that_cannot_be_read_stops_no_other(bench, redis):
    bad, good = (bench.ended(plan()) for _ in range(2))
    redis.hset(f"executor:plan:{bad}", "state", "{")

    assert [(view.id, bool(view.file)) for view in bench.client.archive()] == [(bad, False), (good, True)]


def test_a_restore_that_would_fill_redis_is_refused(bench, redis):
    bench.ended(plan(tenants=[{"id": n, "note": "x" * 60_000} for n in range(20)]))
    (archived,) = bench.client.archive()
    redis.config_set("maxmemory", 4_000_000)

    with pytest.raises(Overloaded, match="is not restored: Redis is short of memory"):
        bench.client.restore(archived.file)


def test_an_export_fails_if_its_plan_is_archived_meanwhile(bench):
    chunks = bench.client.export(bench.ended(plan(tenants=30)), chunk_size=10)
    next(chunks)
    bench.client.archive()

    with pytest.raises(NotFound, match="has just been archived"):
        list(chunks)
