"""What a custom step and its programs print goes to its Task's log, and not to the worker's."""

import pytest

from tests.support.plans import SECRET, plan, stage
from tests.support.processes import WITH_OWN_CODE
from tests.support.waiting import until

WITH_CHATTY_STEP = WITH_OWN_CODE | {
    "EXECUTOR_INCLUDE": "tests.support.chatty",
    "EXECUTOR_SECRET_TOKEN": SECRET,
}
CHATTY = {"type": "chatty", "act": "{{ tenant.id }}", "text": "{{ secret('TOKEN') }}"}


@pytest.fixture
def worker(start_worker, redis):
    worker = start_worker(env=WITH_CHATTY_STEP)
    until(lambda: redis.exists("executor:catalog"))
    return worker


def ended(client, *acts, **fields):
    spec = plan(stage("a", CHATTY | fields), tenants=list(acts), max_failures="100%")
    return client.wait(client.submit(spec).id, 60).id


def text_of(client, plan_id, tenant, **keys):
    return "".join(entry.text for entry in client.logs(plan_id, tenant=tenant, **keys))


@pytest.mark.parametrize("pool", ["default", "prefork"])
def test_all_that_a_step_prints_is_in_its_log_masked(worker, client):
    plan_id = ended(client, "everywhere", "segfault", "flood")
    sensitive = ended(client, "everywhere", text="minted-here", sensitive=True)

    ways = ["log", "print", "stderr", "descriptor", "program", "c"]
    assert text_of(client, plan_id, "everywhere").splitlines() == [f"{way} [secret]" for way in ways]
    crash = text_of(client, plan_id, "segfault")
    assert crash.startswith("about to crash with [secret]\nFatal Python error: Segmentation fault")
    assert "in _segfault" in crash
    flood = text_of(client, plan_id, "flood")
    assert (flood[:4], flood[-14:], flood.count("are left out")) == ("1\n2\n", "499999\n500000\n", 1)
    assert (
        text_of(client, sensitive, "everywhere")
        == "[the output is withheld, because the step is sensitive]\n"
    )
    assert "logger [secret]" in worker.logs()
    assert [word for word in ("s3cr3t", "minted-here", "descriptor", "499999") if word in worker.logs()] == []


def test_a_silent_steps_log_can_be_followed_until_it_is_terminated(worker, client):
    plan_id = client.submit(plan(stage("a", CHATTY), tenants=["held"])).id
    followed = client.logs(plan_id, tenant="held", follow=True)

    assert next(followed).text == "working..."
    assert client.tasks(plan_id)[0].status == "RUNNING"
    client.cancel(plan_id, terminate=True)

    assert list(followed) == []
    assert client.tasks(plan_id)[0].status == "CANCELLED"


def test_an_undo_knows_of_force_and_says_what_it_leaves(worker, client):
    for force in (False, True):
        plan_id = ended(client, "everywhere")
        client.rollback(plan_id, force=force, wait=True, timeout=60)

        assert text_of(client, plan_id, "everywhere", stage="undo a") == f"undoing, with force {force}\n"
        assert client.tasks(plan_id)[0].not_undone == ["a: the mail about [secret]"]


def test_a_thread_that_one_tenants_step_has_left_never_prints_into_anothers_log(start_worker, client, redis):
    worker = start_worker(env=WITH_CHATTY_STEP, concurrency=1)
    ended(client, "thread", text="of the first tenant")
    second = client.submit(plan(stage("a", CHATTY | {"text": ""}), tenants=["held"])).id
    until(lambda: redis.exists("log:held"))

    printed = worker.logs().count("of the first tenant")
    until(lambda: worker.logs().count("of the first tenant") > printed, 10)
    redis.rpush("go:held", 1)
    client.wait(second, 60)

    assert text_of(client, second, "held") == "working..."


def test_what_outlives_its_step_can_print_but_reaches_no_log(worker, client, redis, tmp_path):
    ended(client, "thread", text="minted-here", sensitive=True)
    first = ended(client, "daemon", text=str(tmp_path))
    second = client.submit(plan(stage("a", CHATTY), tenants=["held"])).id
    until(lambda: redis.exists("log:held"))

    (tmp_path / "go").touch()
    until((tmp_path / "printed").exists)
    redis.rpush("go:held", 1)
    client.wait(second, 60)

    assert (text_of(client, first, "daemon"), text_of(client, second, "held")) == ("", "working...")
    assert "99999" not in worker.logs()
