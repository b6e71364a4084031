"""Checks each status against what has taken effect at the targets, and what still may."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

from chaos.checker.history import TICK, History, Window
from chaos.checker.verdict import Rule, Verdict
from chaos.evidence import JOBS, LEDGER, Evidence, Request, Write
from chaos.plans import ACKED, EFFECTS, SENT_BY
from executor import PlanStatus, TaskStatus

_Histories = Mapping[tuple[str, str], History]


def check_completed(evidence: Evidence, histories: _Histories, verdict: Verdict) -> None:
    """Checks that each step of a completed stage had taken effect by the stage's checkpoint."""
    for plan in evidence.plans:
        for task in plan.tasks:
            history = histories[plan.view.id, task.tenant]
            # A Celery task may run after a forced cancel. A retry then reads its result, and sends no other.
            late_jobs = [(hit, window) for hit, window in history.late if hit.worker == JOBS]
            done = {
                (hit.unit, hit.step)
                for hit, window in [*history.hits, *late_jobs]
                if hit.succeeded
                and window.attempt == history.attempt
                and hit.effective_at <= history.checkpoints.get((window.attempt, hit.unit), math.inf) + TICK
            }
            all_done = task.status is TaskStatus.COMPLETED or plan.view.status is PlanStatus.COMPLETED
            stages = task.stages if all_done else task.completed_stages
            if missing := {(stage, step) for stage in stages for step in EFFECTS.get(stage, ())} - done:
                why = f"Task {task.id} is past {min(missing)}, which no target saw succeed"
                verdict.fail(Rule.COMPLETED, why)


def check_losses(evidence: Evidence, verdict: Verdict) -> None:
    """Checks that a Task that wrote to the cache is COMPLETED only if the cache still has its write."""
    tasks = {plan.view.id: plan.tasks for plan in evidence.plans}
    for loss in evidence.diary.losses:
        for task in tasks.get(loss.plan, ()):
            if task.status is TaskStatus.COMPLETED and task.tenant not in loss.kept:
                verdict.fail(Rule.COMPLETED, f"Task {task.id} is COMPLETED, and the cache has lost its write")
            elif task.tenant in loss.lost:
                verdict.seen["lost writes noticed"] += 1


def check_rolled_back(histories: _Histories, verdict: Verdict) -> None:
    """Checks that `not_undone` lists each request that no undo followed, however late it took effect."""
    for (plan, tenant), history in histories.items():
        for at, listed in history.rolled_back.items():
            for request in _not_undone(history, at):
                entries = [entry for entry in listed if entry.startswith(f"{request.stage}: ")]
                if not entries:
                    why = f"plan {plan} is rolled back on {tenant}, and does not list {request} as not undone"
                    verdict.fail(Rule.UNLISTED, why)
                elif request.effective_at > at:
                    verdict.seen["effects listed, that took effect after the rollback"] += 1
                elif request.stage == "migrate" and "migrate: migrate" in entries:
                    verdict.seen["custom steps listed, whose undo a deploy removed"] += 1


def _not_undone(history: History, at: float) -> Iterator[Request]:
    """Returns each stage's last request, unless its undo took effect after it and by the time `at`."""
    last: dict[str, Request] = {}
    for hit, window in sorted([*history.hits, *history.late], key=lambda pair: pair[0].effective_at):
        # An undo that takes effect after the Task has ended is too late to make ROLLED_BACK true.
        counts = (
            hit.effective_at <= at + TICK
            if hit.undoes
            else hit.effective_at < math.inf and window.opened <= at
        )
        if isinstance(hit, Request) and counts:
            last[hit.stage] = hit
    return (request for request in last.values() if not request.undoes)


def check_settled(evidence: Evidence, histories: _Histories, verdict: Verdict) -> None:
    """Checks that a Task leaves a step only after it has taken effect, or records it as unsettled."""
    for history in histories.values():
        for hit, window in history.hits:
            if not isinstance(hit, Request) or hit.took_effect is None or not window.has(hit.at):
                continue
            sender = SENT_BY.get(hit.stage, "request")
            verdict.seen[f"{sender}s {'undone' if hit.undoes else 'run'}"] += 1
            if hit.took_effect <= window.closed + TICK:
                continue
            if not window.unsettled:
                verdict.fail(
                    Rule.SETTLED, f"{hit} took effect at {hit.took_effect:.3f}, after it was settled"
                )
            elif _need_not_wait(sender, window) or _lost_sight(evidence, hit, window):
                verdict.excused[f"late effect: an unsettled {sender}"] += 1
            else:
                verdict.fail(Rule.SETTLED, f"{hit} was not waited for, though {hit.worker} was at work on it")


def _need_not_wait(sender: str, window: Window) -> bool:
    return sender == "request" or window.given_up or (sender == "custom step" and window.cut_short)


def _lost_sight(evidence: Evidence, hit: Request, window: Window) -> bool:
    """Returns whether a fault cut Executor off from the worker, so that it could not wait for the step."""
    return any(
        fault.during(window.opened, window.closed)
        and fault.victim in (hit.worker, LEDGER)
        and fault.kind.silences
        for fault in evidence.faults
    )


def check_acks(evidence: Evidence, histories: _Histories, verdict: Verdict) -> None:
    """Checks that the gateway serves an `ack`'s value by the checkpoint, and not after the undo."""
    adoptions = defaultdict(list)
    for adoption in evidence.adoptions:
        adoptions[adoption.location].append(adoption)
    for history in histories.values():
        for hit, window in history.hits:
            if not isinstance(hit, Write) or hit.stage != ACKED:
                continue
            if hit.undoes:
                end = min((at for at in history.rolled_back if hit.at <= at + TICK), default=None)
            else:
                end = history.checkpoints.get((window.attempt, ACKED))
            if end is None:
                continue
            served = [adoption for adoption in adoptions[hit.location] if adoption.at <= end + TICK]
            if hit.undoes and served and served[-1].value == hit.plan and served[-1].at < hit.at:
                verdict.fail(Rule.UNLISTED, f"the gateway still served the value that {hit} had undone")
            elif not hit.undoes and not any(adoption.value == hit.value for adoption in served):
                verdict.fail(Rule.COMPLETED, f"{hit} succeeded before the gateway had its value")
            else:
                verdict.seen["acks undone" if hit.undoes else "acks run"] += 1
