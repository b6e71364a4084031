from executor import Client
from tests.support.plans import plan, stage
from tests.support.target import HANG_UP, Reply

OLD, NEW = Reply(200, {"version": 1}), Reply(200, {"version": 2})


def check(target, **keys):
    return {
        "type": "health_check",
        "interval": "20ms",
        **({} if "urls" in keys else {"url": f"{target.url}/health"}),
        **keys,
    }


def test_it_polls_through_errors_until_the_plans_version_shows(output, target):
    target.on("/health", Reply(503), HANG_UP, Reply(404), OLD, NEW)

    assert output(check(target)) == {"body": {"version": 2}}
    assert len(target.paths("/health")) == 5


def test_used_up_attempts_are_final_and_say_what_was_seen(run, target):
    target.on("/", OLD)

    failure = run(check(target, attempts=3)).failure

    assert (failure.code, len(target.seen)) == ("MISMATCH", 3)
    assert failure.message == f"after 3 attempts, GET {target.url}/health: version is 1, expected 2"


def test_one_stale_instance_fails_it(run, target):
    target.on("/b", OLD)
    target.on("/", NEW)

    failure = run(check(target, urls=[f"{target.url}/{name}" for name in "abc"], attempts=2)).failure

    assert f"on 1 of 3 instances, GET {target.url}/b" in failure.message


def test_no_instance_is_a_failure(run, target):
    target.on("/list", Reply(200, []))

    task = run(
        {"type": "http", "id": "list", "url": f"{target.url}/list"},
        check(target, urls="{{ steps.list.body }}"),
    )

    assert task.failure.type == "VALIDATION"
    assert "steps.list.body is empty" in task.failure.message


def test_a_miss_starts_the_consecutive_count_again(run, target):
    target.on("/", NEW, OLD, NEW)

    assert (run(check(target, consecutive=2)).status, len(target.seen)) == ("COMPLETED", 4)


def test_fail_when_ends_a_remote_job_at_once(run, target):
    target.on("/start", Reply(202, headers={"Location": "/jobs/7"}))
    target.on("/jobs/7", Reply(200, {"state": "running"}), Reply(200, {"state": "failed", "why": "disk"}))
    start = {"type": "http", "id": "start", "url": f"{target.url}/start"}
    poll = check(
        target,
        url="{{ steps.start.headers.location }}",
        expect={"state": "done"},
        failWhen={"state": "failed"},
    )

    failure = run(start, poll).failure

    assert (failure.code, target.paths()) == ("FAIL_WHEN", ["/start", "/jobs/7", "/jobs/7"])
    assert "disk" in failure.message


def test_the_stages_time_out_ends_the_polling(run, target):
    target.on("/", OLD)

    assert run(check(target, attempts=100_000), stage_keys={"timeout": "500ms"}).failure.type == "TIMEOUT"


def test_the_submitters_settings_give_the_defaults(redis_server, target, tmp_path):
    (tmp_path / "executor.toml").write_text(
        '[health_check]\nfield = "build"\ninterval = "10ms"\nattempts = 2\n'
    )
    target.on("/", NEW)

    with Client() as client:
        submitted = client.submit(plan(stage("check", {"type": "health_check", "url": target.url})))
        (cause,) = client.wait(submitted.id, 60).failures

    assert cause.message == f"after 2 attempts, GET {target.url}: build is missing, expected 2"
