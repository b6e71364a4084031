"""Checks that a request survives the death of the worker that took it, or of the command that made it."""

from chaos.checker.verdict import Rule, Verdict
from chaos.evidence import Evidence


def check_sent(evidence: Evidence, verdict: Verdict) -> None:
    labels = {plan.view.id: f"{plan.view.name} {plan.view.version}" for plan in evidence.plans}
    for sent in evidence.sent:
        if not sent.answered:
            verdict.fail(Rule.UNANSWERED, f"request {sent.id}, for {sent.label}, has no result")
        elif sent.plan is None:
            verdict.seen["send_task requests refused"] += 1
        elif labels.get(sent.plan) == sent.label:
            verdict.seen["send_task requests accepted"] += 1
        else:
            verdict.fail(
                Rule.LOST, f"request {sent.id} was given plan {sent.plan}, which is not {sent.label}"
            )


def check_commands(evidence: Evidence, verdict: Verdict) -> None:
    events = {plan.view.id: plan.events for plan in evidence.plans}
    for command in evidence.diary.commands:
        reached = {
            event.tenant
            for event in events.get(command.plan, ())
            if event.data.get("reason") == command.reason
        }
        if 0 < (count := len(reached.intersection(command.tenants))) < len(command.tenants):
            why = f"`{command.action}` reached {count} of {len(command.tenants)} Tasks of plan {command.plan}"
            verdict.fail(Rule.PART_DONE, why)
        elif command.part_done:
            verdict.seen[f"killed commands that workers finished: {command.action}"] += 1
