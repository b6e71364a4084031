"""Compares the targets' logs with what the ledger says. The checker reads nothing but the evidence."""

from chaos.checker import (
    effects,
    guards,
    history,
    leaks,
    migrations,
    plans,
    requests,
    rollbacks,
    sharing,
    steps,
    versions,
)
from chaos.checker.verdict import Rule, Verdict
from chaos.evidence import Evidence


def check(evidence: Evidence) -> Verdict:
    verdict, histories = Verdict(), history.histories(evidence)
    steps.assign_hits(evidence, histories, verdict)
    steps.check_repeats(evidence, histories, verdict)
    sharing.check_tenants(histories, verdict)
    sharing.check_caps(evidence, histories, verdict)
    rollbacks.check_values(evidence, histories, verdict)
    rollbacks.check_undos(evidence, histories, verdict)
    effects.check_completed(evidence, histories, verdict)
    effects.check_losses(evidence, verdict)
    effects.check_rolled_back(histories, verdict)
    effects.check_settled(evidence, histories, verdict)
    effects.check_acks(evidence, histories, verdict)
    versions.check_versions(evidence, histories, verdict)
    requests.check_sent(evidence, verdict)
    requests.check_commands(evidence, verdict)
    plans.check_submissions(evidence, verdict)
    plans.check_endings(evidence, histories, verdict)
    plans.check_firings(evidence, verdict)
    migrations.check_migrations(evidence, verdict)
    guards.check_guards(evidence, verdict)
    leaks.check_leaks(evidence, verdict)
    for mishap in evidence.mishaps:
        verdict.fail(Rule.MISHAP, mishap)
    return verdict
