"""The checks of a Task's start that depend on its tenant's versions. The Task holds the tenant's lock."""

from executor.domain.failure import REQUIRES, Failure, FailureType
from executor.domain.task import Task
from executor.engine.runner.claimed_stage import ClaimedStage
from executor.engine.runner.release import release
from executor.engine.runner.result import StageOutcome, StageResult
from executor.ledger.queue_state import QueueState
from executor.versions.requirements import find_unmet


def skip_if_caught_up(stage: ClaimedStage) -> StageResult | None:
    """Skips a tenant that another plan has brought up to date since the submit: with `behind`, or in a retry.

    This comes before the requirements, which such a tenant may have passed beyond.
    """
    task, definition = stage.task, stage.definition
    if not _is_starting(task) or task.touched:
        return None
    if not (_is_no_longer_behind(stage) if definition.behind else _is_needless_retry(stage)):
        return None
    task.skip([spec.name for spec in definition.stages[task.stage :]], stage.leased.now())
    skipped = StageResult(StageOutcome.SKIPPED, "the tenant is no longer behind")
    return release(stage.leased, skipped, QueueState.ENDED)


def wait_for_required_versions(stage: ClaimedStage) -> StageResult | None:
    """Puts the Task to sleep while another plan may bring its tenant a required version, or else fails it."""
    leased, task = stage.leased, stage.task
    if not (stage.definition.requires and _is_starting(task)):
        return None
    if not (unmet := find_unmet(stage.engine, task, stage.definition)):
        return None
    if unmet.awaited:
        waiting = StageResult(StageOutcome.WAITING, str(unmet))
        return release(leased, waiting, QueueState.ASLEEP, why=str(unmet), awaits=unmet.awaited)
    # A retry that fails here has done nothing, and so must undo nothing.
    leased.undo_failure = False
    failure = Failure(FailureType.VALIDATION, REQUIRES, str(unmet), "requires")
    task.fail_before_start(failure, leased.now())
    return release(leased, StageResult(StageOutcome.FAILED, str(failure)), QueueState.ENDED)


def _is_no_longer_behind(stage: ClaimedStage) -> bool:
    task, definition = stage.task, stage.definition
    behind = stage.engine.versions.behind(definition.name, definition.version, [task.tenant_id])
    # A person's retry of a schedule's Task is that person's choice.
    is_scheduled = definition.firing and not (task.retry and task.retry.is_by_person)
    return not (behind.for_schedule if is_scheduled else behind.tenants)


def _is_needless_retry(stage: ClaimedStage) -> bool:
    """A plan that was submitted for a tenant at its version is a repair, unless `requires` rules that out."""
    task, name, version = stage.task, stage.definition.name, stage.definition.version
    if not task.retry or task.retry.force or task.retry.from_start:
        return False
    record = stage.engine.versions.of_tenant(task.tenant_id, [name]).get(name)
    if not (record and record.is_at(version)):
        return False
    allows_repair = version in stage.definition.requires.get(name, [version])
    return record.shown[0].at > task.created_at or not allows_repair


def _is_starting(task: Task) -> bool:
    return not (task.begun or task.undo or task.hook)
