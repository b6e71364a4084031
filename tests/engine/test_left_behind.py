"""What a rollback lists in `not_undone`, and how a plan says that nothing needs undoing."""

from dataclasses import replace

from executor.templates.secrets import Secrets
from tests.support.plans import plan, post, stage
from tests.support.writes import write


def rolled_back(bench, spec):
    plan_id = bench.ended(spec)
    bench.client.rollback(plan_id)
    bench.drain()
    return bench.client.status(plan_id)


def test_steps_that_need_no_rollback_leave_no_effects_and_writes_are_still_restored(bench, target, redis):
    snapshot = {"type": "http", "method": "POST", "url": f"{target.url}/snapshots"}
    spec = plan(
        stage("a", post(target, "warm"), write(value="v"), needs_rollback=False),
        tenants=1,
        before={"steps": [snapshot], "needs_rollback": False},
    )
    assert bench.client.validate(spec).warnings == []

    view = rolled_back(bench, spec)

    assert target.paths() == ["/snapshots", "/warm/t0"]
    assert (view.status, view.leaves_effects, redis.exists("cfg")) == ("ROLLED_BACK", False, 0)


def test_a_step_that_is_not_undone_is_named_by_its_url_without_a_secret(bench, target):
    bench.runner = replace(bench.runner, secrets=Secrets({"EXECUTOR_SECRET_HOOK": "hunter-two"}))
    snapshot = {"type": "http", "method": "POST", "url": "{{ vars.db }}/snapshots"}
    with_secret = {**snapshot, "url": target.url + "/{{ secret('HOOK') }}"}
    spec = plan(stage("a", post(target, "act"), with_secret), before=[snapshot], vars={"db": target.url})

    view = rolled_back(bench, {**spec, "tenants": ["t0"]})

    assert view.hooks[0].not_undone == [f"before: POST {target.url}/snapshots"]
    assert bench.task(view.id).not_undone == [f"a: POST {target.url}/act/t0", f"a: POST {with_secret['url']}"]
