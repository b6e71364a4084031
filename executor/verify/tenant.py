"""Finds out whether what one Task did to its tenant still holds."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

from executor.domain.fate import Fate, Reread
from executor.domain.outcomes import StepError
from executor.domain.states import TaskStatus
from executor.domain.superseding import TenantChange, may_supersede, supersedes
from executor.domain.task import Task, plan_id_of
from executor.domain.values import snake_keys
from executor.domain.view import counted
from executor.engine.runner.plan_needs import PlanNeeds, needs_of
from executor.ledger.claims import JournalEntry, Workspace
from executor.ledger.plans import Plans
from executor.ledger.task_record import TaskRecord
from executor.ledger.tasks import Tasks
from executor.steps.base import Effect
from executor.steps.types import StepTypes
from executor.templates.secrets import Secrets
from executor.verify.reading import ReadOnlyTask
from executor.verify.steps import RanStep, StepReader, steps_that_ran
from executor.verify.store import Taken
from executor.verify.views import Finding, VerifyResult

_FINDINGS_SHOWN = 3
# The fields of a check that do not change what it asks.
_NOT_THE_QUESTION = {"id", "expect", "expect_status", "fail_when", "interval", "attempts", "consecutive"}
_NOTHING = "the plan made no Redis write to read again, and ran no check after its first change"
_ONLY_RECEIPTS = (
    "the receipts show that the statements ran, but not that their effect still holds; "
    "that needs a check, such as an `sql` step with `read_only` and `expect`"
)


@dataclass(frozen=True)
class TenantVerifier:
    plans: Plans
    tasks: Tasks
    types: StepTypes
    secrets: Secrets
    reread: Callable[[Iterable[JournalEntry]], Mapping[tuple[int, int], Reread]]

    def verify(self, taken: Taken, asked_at: float) -> Finding:
        """It takes no lock. So it reads the Task again afterwards, and drops a finding that may be stale."""
        id = taken.lease.task_id
        if isinstance(before := self._undisturbed(id), Finding):
            return before
        finding = self._read_tenant(before.task, taken, asked_at)
        if isinstance(after := self._undisturbed(id), Finding):
            return after
        return (
            finding if after.task.version == before.task.version else _unknown("its Task changed meanwhile")
        )

    def _undisturbed(self, task_id: str) -> TaskRecord | Finding:
        """Returns the Task, or else why its tenant cannot be compared with the plan."""
        if (record := next(self.tasks.read([task_id]), None)) is None:
            return _unknown("its Task is no longer stored")
        if record.task.status is not TaskStatus.COMPLETED:
            return _unknown(f"its Task is {record.task.status}")
        if superseded := self._superseded(task_id, supersedes):
            return superseded
        if record.holder:
            return _unknown(f"plan {plan_id_of(record.holder)} is changing the tenant")
        return record

    def _superseded(self, task_id: str, rule: Callable[[TenantChange, TenantChange], bool]) -> Finding | None:
        if contest := self.tasks.contests([task_id]).get(task_id):
            for other in contest.others:
                if rule(other, contest.own):
                    detail = f"plan {plan_id_of(other.task_id)} has changed the tenant since"
                    return Finding(VerifyResult.SUPERSEDED, detail)
        return None

    def _read_tenant(self, task: Task, taken: Taken, asked_at: float) -> Finding:
        definition = self.plans.definition(task.plan_id)
        needs = self._needs_of(task.plan_id)
        if task.skipped:
            return _unknown("every stage was skipped, so there is nothing to verify")
        if needs.lacking_types:
            return _unknown(f"the worker lacks the step type {', '.join(needs.lacking_types)}")
        outputs = {
            id: stored for id, _, stored in self.tasks.outputs(filter(None, [task.id, taken.before_task]))
        }
        workspace = Workspace(outputs.get(task.id, {}), shared=outputs.get(taken.before_task, {}))
        steps = steps_that_ran(definition, task, self.types)
        guard = ReadOnlyTask(self.tasks, taken, asked_at, task, workspace)
        reader = StepReader(guard, definition, steps, self.types, self.secrets, needs.secrets)
        with reader.redactor.guarding_log():
            return self._judge(task, steps, reader)

    def _judge(self, task: Task, steps: list[RanStep], reader: StepReader) -> Finding:
        findings, fates = self._read_writes(task, steps, reader)
        receipts = [step for step in steps if step.leaves_receipt]
        findings += filter(None, map(reader.read_receipt, receipts))
        checks = _last_checks(steps)
        if failures := list(filter(None, map(reader.repeat_check, checks))):
            failed = _worst(failures)
            # A later plan that acted on the same URL or database may be why the check fails.
            is_explainable = failed.result is VerifyResult.DIFFERS and not findings
            if is_explainable and (later := self._superseded(task.id, may_supersede)):
                return Finding(later.result, f"{later.detail}; {failed.detail}")
            findings.append(failed)
        if findings:
            return _worst(findings)
        holding, expired = fates.count(Fate.HOLDS), fates.count(Fate.EXPIRED)
        if not (holding or checks):
            if expired:
                return _unknown("all that the plan wrote has expired, so there is nothing left to verify")
            return _unknown(_ONLY_RECEIPTS if receipts else _NOTHING)
        evidence = [
            holding and f"{counted(holding, 'write')} in place",
            expired and f"{counted(expired, 'write')} expired",
            receipts and f"{counted(len(receipts), 'receipt')} in place",
            len(checks) == 1 and f"the check in stage {checks[0].stage} passes",
            len(checks) > 1 and f"the last {len(checks)} checks pass",
        ]
        return Finding(VerifyResult.IN_SYNC, "; ".join(str(part) for part in evidence if part))

    def _read_writes(
        self, task: Task, steps: list[RanStep], reader: StepReader
    ) -> tuple[list[Finding], list[Fate]]:
        """Returns what is wrong with the Task's Redis writes, and the fate of each that could be read."""
        if not (writing := [step for step in steps if step.effect is Effect.JOURNALLED]):
            return [], []
        positions = {step.position for step in writing}
        journal = self.tasks.journals([task.id])[task.id]
        found = self.reread(entry for entry in journal if (entry.stage, entry.step) in positions)
        if lost := [step for step in writing if step.position not in found]:
            return [_unknown(f"the journal of stage {lost[0].stage} has been lost")], []
        faults = (_fault_of(step, found[step.position], reader) for step in writing)
        fates = [write.fate for write in found.values() if isinstance(write.fate, Fate)]
        return list(dict.fromkeys(filter(None, faults))), fates

    @cached_property
    def _needs_of(self) -> Callable[[str], PlanNeeds]:
        return lru_cache(maxsize=64)(lambda plan_id: needs_of(self.plans.definition(plan_id), self.types))


def _fault_of(step: RanStep, write: Reread, reader: StepReader) -> Finding | None:
    if isinstance(write.fate, StepError):
        return reader.finding(VerifyResult.UNKNOWN, step, str(write.fate))
    if write.fate in (Fate.HOLDS, Fate.REPLACED, Fate.EXPIRED):
        return None
    result = VerifyResult.UNKNOWN if write.fate is Fate.TAKEN else VerifyResult.DIFFERS
    return Finding(result, f"stage {step.stage}: {reader.name_key(step, write.key)} {write.fate}")


def _last_checks(steps: list[RanStep]) -> list[RanStep]:
    """Returns the checks that follow the last change, or else the last one that follows the first change.

    An earlier check may describe a state that has passed. So may one whose question a later check asks again.
    """
    changes = [at for at, step in enumerate(steps) if step.effect.changes_tenant] or [0]
    final = {_question(step): step for step in steps[changes[-1] :] if step.is_check}
    return list(final.values()) or [step for step in steps[changes[0] :] if step.is_check][-1:]


def _question(check: RanStep) -> str:
    fields = snake_keys(check.spec)
    return repr([(name, fields[name]) for name in sorted(fields.keys() - _NOT_THE_QUESTION)])


def _worst(findings: list[Finding]) -> Finding:
    """A tenant that is known to differ in one thing differs, whatever else could not be read."""
    findings = sorted(findings, key=lambda finding: finding.result is not VerifyResult.DIFFERS)
    details = [finding.detail for finding in findings[:_FINDINGS_SHOWN]]
    if more := findings[_FINDINGS_SHOWN:]:
        details.append(f"and {len(more):,} more")
    return Finding(findings[0].result, "; ".join(details))


def _unknown(detail: str) -> Finding:
    return Finding(VerifyResult.UNKNOWN, detail)
