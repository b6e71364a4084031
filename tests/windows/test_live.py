"""Windows and freezes with real workers and the command line, and on `memory://`."""

from datetime import UTC, datetime, timedelta

from executor import Client, PlanStatus, TaskStatus
from tests.support.cli import as_json, saved, typed
from tests.support.plans import plan, post, stage
from tests.support.waiting import until


def two_tenants(*stages):
    """Returns a plan in which the window of `now` is open for hours to come, and that of `later` is not."""

    def tenant(id, hours):
        start = datetime.now(UTC) + timedelta(hours=hours)
        return {"id": id, "start": f"{start:%H:%M}", "end": f"{start + timedelta(hours=6):%H:%M}"}

    window = {"from": "{{ tenant.start }}", "to": "{{ tenant.end }}"}
    return plan(*stages, tenants=[tenant("later", 6), tenant("now", -3)], window=window)


def test_a_freeze_added_with_every_worker_down_holds_a_sent_message(client, start_worker, target):
    plan_id = as_json(f"submit {saved(two_tenants(stage('switch', post(target, 'switch'))))}")["id"]
    assert client.status(plan_id).in_flight == 1
    assert "from now until it is lifted" in typed("freeze add incident --reason 'db is down'")

    start_worker()
    until(lambda: client.status(plan_id).in_flight == 0)

    assert "2 for freeze incident (db is down) to be lifted" in typed(f"wait {plan_id}", code=5)
    assert client.status(plan_id).counts == {TaskStatus.PENDING: 2}
    assert "in force" in typed("freeze list")
    typed("freeze lift incident")
    typed(f"wait {plan_id} --tenant now")
    assert "Next opening: " in typed(f"status {plan_id}")
    assert "Windows overridden: cannot wait" in typed(
        f"update {plan_id} --override-window 'cannot wait' --wait"
    )
    assert client.status(plan_id).status is PlanStatus.COMPLETED


def test_a_scheduled_plan_waits_for_a_freeze(client, start_worker):
    start_worker()
    client.freezes.add("sale", reason="why")
    client.schedules.add({"name": "nightly", "cron": "0 0 29 2 *", "plan": plan()})

    client.schedules.trigger("nightly")

    [frozen] = until(lambda: [view for view in client.plans() if view.status is PlanStatus.RUNNING])
    assert [blocker.kind for blocker in frozen.blockers] == ["freeze"]
    client.freezes.lift("sale")
    assert client.wait(frozen.id, 60).status is PlanStatus.COMPLETED


def test_windows_and_freezes_work_in_memory():
    with Client("memory://") as client:
        client.freezes.add("sale", reason="why", tenants=["n?w", "é*"], scope="default")
        plan_id = client.submit(two_tenants()).id
        assert [task.blockers[0].kind for task in client.tasks(plan_id)] == ["window", "freeze"]
        assert client.status(plan_id).in_flight == 0

        client.freezes.lift("sale")

        assert client.wait(plan_id, 60, tenants=["now"]).counts == {
            TaskStatus.PENDING: 1,
            TaskStatus.COMPLETED: 1,
        }
