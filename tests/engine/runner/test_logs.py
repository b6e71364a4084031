"""What steps print is kept in their Task's log: live, masked, and within limits."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from executor import BadInput, NotFound, StepError
from executor.domain import limits
from executor.domain.errors import Rejected, Unreachable
from executor.domain.outcomes import Terminated
from tests.support.bench import end_retention, probe, probed
from tests.support.plans import QUICK_RETRY, SECRET, plan, stage
from tests.support.waiting import until

LINES = "".join(f"line {number}\n" for number in range(100_000))


@pytest.fixture(autouse=True)
def _with_a_secret(monkeypatch):
    monkeypatch.setenv("EXECUTOR_SECRET_TOKEN", SECRET)


def text_of(bench, plan_id, tenant="t0", **keys):
    return "".join(entry.text for entry in bench.client.logs(plan_id, tenant=tenant, **keys))


def printing(bench, act, **keys):
    bench.probes["a"] = act
    return bench.ended(plan(*probed("a"), **{"max_failures": "100%", **keys}))


def log_keys(redis):
    return redis.keys("executor:log:*") + redis.keys("executor:plan:*:logs")


def test_a_step_that_prints_nothing_stores_nothing(bench, redis):
    plan_id = printing(bench, lambda context: context.log(""))

    assert (text_of(bench, plan_id), bench.task(plan_id).has_log, log_keys(redis)) == ("", False, [])


def test_text_shows_while_the_step_runs_but_half_a_secret_does_not(bench):
    def act(context):
        context.log(f"\x1b[32mlogging in\x1b[0m with {SECRET[:5]}")
        until(lambda: text_of(bench, context.plan.id) == "logging in with ", 10)
        context.log(f"\x1b[1m{SECRET[5:]}... done")

    plan_id = printing(bench, act)

    assert (bench.status(plan_id), text_of(bench, plan_id)) == (
        "COMPLETED",
        "logging in with [secret]... done",
    )


def test_the_output_of_a_sensitive_step_is_withheld_and_masked_in_later_steps(bench):
    def mint(context):
        context.log("minted-1234\n")
        context.log("minted-1234\n")
        return {"token": "minted-1234"}

    bench.probes |= {"mint": mint, "use": lambda context: context.log("using minted-1234\n")}

    plan_id = bench.ended(plan(stage("a", probe("mint", sensitive=True), probe("use"))))

    assert (
        text_of(bench, plan_id) == "[the output is withheld, because the step is sensitive]\nusing [secret]\n"
    )


def test_stages_tries_retries_and_undos_are_told_apart(bench):
    def flaky(context):
        context.log("trying\n")
        raise StepError("busy", transient=context.attempt == 1)

    bench.probes |= {name: lambda context: context.log("fine\n") for name in ("check", "first", "back")}
    bench.probes["flaky"] = flaky
    stages = stage("a", probe("first"), rollback=[probe("back")]), stage("b", probe("quiet"), probe("flaky"))
    plan_id = bench.ended(plan(*stages, preflight=[probe("check", reads=True)], retry=QUICK_RETRY))
    for action in (lambda _: bench.wake(), bench.client.retry, bench.client.rollback):
        action(plan_id)
        bench.drain()

    sources = [entry.source for entry in bench.client.logs(plan_id)]

    tries = [(source.stage, source.step, source.attempt) for source in sources]
    assert tries[:5] == [("preflight", 1, 1), ("a", 1, 1), ("b", 2, 1), ("b", 2, 2), ("b", 2, 1)]
    assert tries[-1] == ("undo a", 1, 1)
    assert sources[2].started_at == sources[3].started_at < sources[4].started_at
    assert text_of(bench, plan_id, stage="undo a") == text_of(bench, plan_id, stage="a") == "fine\n"
    with pytest.raises(NotFound, match="did you mean 'preflight'"):
        bench.client.logs(plan_id, stage="prefligt")


def test_a_log_is_asked_for_by_its_tenant(bench):
    plan_id = printing(bench, lambda context: context.log(context.tenant["id"]), tenants=2)

    assert text_of(bench, plan_id, "t1") == text_of(bench, f"{plan_id}-1", None) == "t1"
    with pytest.raises(BadInput, match="Name the tenant"):
        bench.client.logs(plan_id)


def test_a_crash_leaves_its_traceback(bench):
    def act(context):
        context.log("connecting\n")
        raise KeyError(SECRET)

    text = text_of(bench, printing(bench, act))

    assert text.startswith("connecting\nTraceback (most recent call last):")
    assert text.endswith("KeyError: '[secret]'\n")


def test_the_log_is_stored_before_a_terminated_task_ends(bench):
    def act(context):
        bench.client.cancel(context.plan.id, terminate=True)
        context.log("last words")
        raise Terminated

    plan_id = printing(bench, act)

    assert (bench.status(plan_id), text_of(bench, plan_id)) == ("CANCELLED", "last words")


def test_threads_can_share_a_log(bench):
    lines = [f"{number} é\n" for number in range(3000)]

    def act(context):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(context.log, lines))

    assert sorted(text_of(bench, printing(bench, act)).splitlines(keepends=True)) == sorted(lines)


@pytest.mark.parametrize("steps", [1, 20])
def test_a_long_log_keeps_its_head_and_its_tail(bench, redis, steps):
    size = len(LINES) // steps + 1
    chunks = (LINES[start : start + size] for start in range(0, len(LINES), size))
    bench.probes["a"] = lambda context: context.log(next(chunks))

    plan_id = bench.ended(plan(stage("a", *[probe("a")] * steps)))

    entries = list(bench.client.logs(plan_id))
    (marker,) = (entry for entry in entries if entry.omitted)
    head, tail = text_of(bench, plan_id).split(marker.text)
    assert (head, tail) == (LINES[: len(head)], LINES[-len(tail) :])
    assert len(head) + marker.omitted + len(tail) == len(LINES)
    assert 10_000 < len(head) < 40_000 < len(tail)
    assert redis.memory_usage(f"executor:log:{plan_id}-0", samples=0) < 1.3 * limits.LOG_BYTES


def test_a_full_plan_makes_room_at_the_cost_of_tenants_that_completed(bench, redis, monkeypatch):
    monkeypatch.setattr(limits, "PLAN_LOG_BYTES", 100_000)

    def act(context):
        context.log(f"{LINES[:20_000]}the end of {context.tenant['id']}")
        if context.tenant["id"] in ("t0", "t59"):
            raise StepError("broken")

    plan_id = printing(bench, act, tenants=60, max_concurrency=1)

    for failed in ("t0", "t59"):
        assert text_of(bench, plan_id, failed) == f"{LINES[:20_000]}the end of {failed}"
    assert text_of(bench, plan_id, "t1") == "[20,013 bytes are left out]\n"
    assert text_of(bench, plan_id, "t57").endswith("the end of t57")
    assert [task.has_log for task in bench.client.tasks(plan_id)[:2]] == [True, False]
    assert sum(len(piece) for key in log_keys(redis) for piece in redis.zrange(key, 0, -1)) < 100_000


def test_when_many_fail_the_latest_keep_the_end_of_their_log_within_a_small_redis(bench, redis):
    redis.config_set("maxmemory", "8mb")

    def act(context):
        context.log(f"{LINES[:60_000]}the cause")
        raise StepError("broken")

    plan_id = printing(bench, act, tenants=120)

    assert all(text_of(bench, plan_id, f"t{at}").endswith("the cause") for at in range(50, 120))
    assert sum(redis.memory_usage(key, samples=0) for key in log_keys(redis)) < 0.07 * 8 * limits.MIB


def test_text_whose_answer_was_lost_is_stored_once(bench, monkeypatch):
    logs, faults = bench.system.tasks.logs, [Unreachable("The answer was lost.")]
    append = logs.append

    def losing(*arguments):
        append(*arguments)
        if faults:
            raise faults.pop()

    monkeypatch.setattr(logs, "append", losing)

    assert (text_of(bench, printing(bench, lambda context: context.log("once"))), faults) == ("once", [])


def test_a_log_that_cannot_be_stored_does_not_fail_its_step(bench, monkeypatch, caplog):
    def rejecting(*_):
        raise Rejected("NOPERM")

    monkeypatch.setattr(bench.system.tasks.logs, "append", rejecting)

    assert bench.status(printing(bench, lambda context: context.log("text"))) == "COMPLETED"
    assert "is lost: WriteRejected('NOPERM')" in caplog.text


def test_logs_go_with_their_plan_and_a_late_worker_cannot_bring_them_back(bench, redis):
    plan_id = printing(bench, lambda context: context.log("text"))
    logs = bench.system.tasks.logs
    pieces = logs.read(f"{plan_id}-0").pieces

    end_retention(bench, plan_id)
    logs.append(f"{plan_id}-0", pieces, "late")

    assert redis.keys(f"executor:*{plan_id}*") == []


def test_logs_are_archived_and_restored_and_survive_a_repair(bench, redis):
    def act(context):
        context.log(LINES)
        raise StepError("broken")

    plan_id = printing(bench, act, tenants=6)
    before = text_of(bench, plan_id, "t5"), redis.hget(f"executor:plan:{plan_id}", "log_bytes")

    (archived,) = bench.client.archive()
    assert log_keys(redis) == []
    bench.client.restore(archived.file)
    assert bench.client.replay(plan_id).consistent
    bench.client.replay(plan_id, repair=True)

    assert (text_of(bench, plan_id, "t5"), redis.hget(f"executor:plan:{plan_id}", "log_bytes")) == before
    bench.probes["a"] = lambda context: context.log("retried")
    bench.client.retry(plan_id)
    bench.drain()
    assert text_of(bench, plan_id, "t5").endswith("line 99999\nretried")


def test_a_long_error_keeps_its_cause_and_is_grouped_with_its_like(bench, redis):
    def act(context):
        raise StepError(f"alembic failed\n{LINES}\x1b[31mno access for {SECRET} in {context.tenant['id']}\n")

    plan_id = printing(bench, act, tenants=3)

    (cause,) = bench.client.status(plan_id).failures
    assert (cause.count, len(cause.message) <= 1000) == (3, True)
    assert cause.message.startswith("alembic failed\nline 0\n")
    assert cause.message.endswith("line 99999\nno access for [secret] in t0")
    assert redis.memory_usage(f"executor:task:{plan_id}-0", samples=0) < 8000
