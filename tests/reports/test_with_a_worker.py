from pathlib import Path

from tests.support.cli import typed
from tests.support.plans import plan, post, stage
from tests.support.target import Reply


def test_no_format_has_a_secret_or_a_sensitive_output(client, start_worker, target, monkeypatch):
    monkeypatch.setenv("EXECUTOR_SECRET_API", "hunter2-of-the-worker")
    target.on("/issue", lambda _: Reply(body={"key": "hunter2-of-the-target"}))
    target.on("/use", lambda _: Reply(400, {"echo": "hunter2-of-the-worker hunter2-of-the-target"}))
    issue = post(target, "issue", id="issue", sensitive=True)
    use = post(target, "use", headers={"Authorization": "Bearer {{ secret('API') }}"})
    start_worker()
    plan_id = client.submit(plan(stage("rotate", issue, use))).id
    client.wait(plan_id, timeout=60)

    report = client.report(plan_id)

    assert "[secret]" in report.tenants[0].failure.response.body
    assert not any("hunter2" in report.render(format) for format in ("md", "html", "csv", "junit", "json"))
    assert "Bearer {{ secret('API') }}" in str(report.definition)

    client.restore(client.archive(plan_id)[0].file)
    typed(f"report {plan_id} --json -o restored.json")
    restored = report.model_validate_json(Path("restored.json").read_text())
    assert (restored.actions, restored.tenants) == (report.actions, report.tenants)
