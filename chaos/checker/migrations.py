"""Checks the `sql` and `command` steps against the database's rows and the script's log."""

from collections import defaultdict

from chaos.checker.verdict import Rule, Verdict
from chaos.evidence import Evidence, PlanRecord
from executor import TaskStatus, TaskView

_KINDS = {"insert": "sql steps", "index": "index builds", "script": "commands"}


def check_migrations(evidence: Evidence, verdict: Verdict) -> None:
    happened = defaultdict[tuple[str, str, str], list[str]](list)
    for effect in evidence.effects:
        happened[effect.plan, effect.tenant, effect.stage].append(effect.what)
    for plan in evidence.migrations:
        if not plan.view.status.ended:
            verdict.fail(Rule.STUCK, f"plan {plan.view.id} is {plan.view.status}")
        elif not plan.replay.consistent:
            verdict.fail(Rule.REPLAY, f"plan {plan.view.id} differs from its events")
        for task in plan.tasks:
            for stage in _KINDS:
                _check_stage(plan, task, stage, happened[task.plan_id, task.tenant, stage], verdict)


def _check_stage(plan: PlanRecord, task: TaskView, stage: str, log: list[str], verdict: Verdict) -> None:
    where = f"{stage} of plan {task.plan_id} on {task.tenant} has {log}"
    events = [event for event in plan.events if event.tenant == task.tenant]
    done = [what for what in log if what in ("up", "down")]
    if "overlap" in log:
        verdict.fail(Rule.TENANT, where)
    if stage == "script":
        # Only a person may have a command run again.
        if log.count("begin-up") > 1 + sum(event.type == "TaskRetryStarted" for event in events):
            verdict.fail(Rule.REPEAT, where)
        if "begin-down" in log and "up" not in log[: log.index("begin-down")]:
            verdict.fail(Rule.ROLLBACK, where)
    elif done != [("up", "down")[at % 2] for at in range(len(done))]:
        verdict.fail(Rule.REPEAT, where)
    listed = any(effect.startswith((f"{stage}: ", f"undo {stage}: ")) for effect in task.not_undone)
    if task.status is TaskStatus.COMPLETED and log[-1:] != ["up"]:
        verdict.fail(Rule.COMPLETED, where)
    if task.status is TaskStatus.ROLLED_BACK and not listed and log[-1:] not in ([], ["down"]):
        verdict.fail(Rule.UNLISTED, where)
    ended = [
        event.data["stage"] for event in events if event.type in ("TaskStageCompleted", "TaskUndoCompleted")
    ]
    verdict.seen[f"{_KINDS[stage]} run"] += ended.count(stage)
    verdict.seen[f"{_KINDS[stage]} undone"] += ended.count(f"undo {stage}")
    verdict.seen[f"{_KINDS[stage]} that lost their worker"] += sum(
        event.type == "TaskWorkerLost" and event.data["stage"].removeprefix("undo ") == stage
        for event in events
    )
