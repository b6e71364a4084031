"""What a person needs to see before a wave opens: its changes, the plan's steps, and the earlier gates."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import groupby

from executor.api.callers import Caller
from executor.api.dashboard.outline import StageOutline, outline_of
from executor.domain.access import Role
from executor.domain.errors import ExecutorError
from executor.domain.gates.look import Finding
from executor.domain.hook import Hook
from executor.domain.plan import Plan
from executor.domain.request import Action
from executor.domain.spec import PlanDefinition, Tenant
from executor.domain.task import task_id
from executor.domain.view import moment
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.planfile.checks.plan import CheckedPlan
from executor.planfile.views import ChangeGroupView, ChangeView
from executor.status.views import PlanView
from executor.steps.base import BaseStep
from executor.steps.built_in import BUILT_IN
from executor.templates.render import RenderError

log = logging.getLogger(__name__)

# A diff reads at most this many tenants, and fewer if they would have more than `_MOST_STEPS` in all.
_MOST_TENANTS = 500
_MOST_STEPS = 2000


@dataclass(frozen=True)
class StepChanges:
    """The changes of a stage's steps of one type. Those of a hook have no tenants."""

    stage: str
    type: str
    groups: list[ChangeGroupView]

    @property
    def compares(self) -> bool:
        """Whether the step replaces a value that can be read, as opposed to sending something."""
        return BUILT_IN.get(self.type, BaseStep).diff_compares


@dataclass(frozen=True)
class WaveChanges:
    wave: str | None
    # How many of the wave's tenants have not ended, and for how many of them the changes were read.
    tenants: int
    read: int
    read_at: datetime
    steps: list[StepChanges] = field(default_factory=list)
    # Why the changes could not be read.
    problem: str | None = None
    # A key may hold anything, so only those who could read it through a plan are shown its value.
    shows_current: bool = False


@dataclass(frozen=True)
class Approval:
    # It is None if no tenant is left to start.
    changes: WaveChanges | None
    outline: list[StageOutline]
    findings: dict[str | None, Sequence[Finding]]


def approval_of(caller: Caller, plan: PlanView) -> Approval | None:
    """Returns None if nobody has to start or approve the plan, or if the caller sees only part of it."""
    if not is_to_decide(plan):
        return None
    engine = caller.engine
    record = engine.plans.get(plan.id)
    wave = coming_wave(record)
    return Approval(
        None if wave is None else changes_of(caller, record, wave),
        list(outline_of(engine.plans.definition(plan.id))),
        last_findings(engine, record.plan),
    )


def is_to_decide(plan: PlanView) -> bool:
    """Goes by the actions on offer, because a paused plan can be approved too."""
    return Action.START in plan.actions or Action.APPROVE in plan.actions


def coming_wave(record: PlanRecord) -> int | None:
    plan = record.plan
    if plan.awaiting:
        return plan.opened
    return next((wave for wave in plan.all_waves if record.tally.unended([wave])), None)


def last_findings(ledger: Ledger, plan: Plan) -> dict[str | None, Sequence[Finding]]:
    """Returns, by each wave's name, what its gates found at their last look."""
    ids = [run.task_id for run in plan.hooks.runs if run.hook is Hook.GATES]
    tasks = (stored.task for stored in ledger.tasks.read(ids))
    return {plan.waves[task.wave].name: task.look.findings for task in tasks if task.look}


def changes_of(caller: Caller, record: PlanRecord, wave: int) -> WaveChanges:
    """Works out the diff of one wave. It shows the plan's values, so the caller must see the whole plan."""
    plan, engine = record.plan, caller.engine
    definition = engine.plans.definition(plan.id)
    tenants = _sample(engine, record, wave, definition)
    changes = WaveChanges(
        plan.waves[wave].name, record.tally.unended([wave]), len(tenants), moment(record.now)
    )
    # The tenants are those of one wave already, so they are not dealt again.
    checked = CheckedPlan(
        definition.model_copy(update={"waves": []}),
        tenants,
        written="",
        fetched=False,
        warnings=[],
        beyond_undo=[],
        undo_reads_outputs=False,
        queues={},
        windows={},
        matching=tenants,
        selectors={},
        selection=None,
        selection_warnings=[],
    )
    try:
        diff = caller.system.diff(checked)
    except (ExecutorError, LookupError, RenderError) as error:
        return replace(changes, problem=str(error))
    except Exception:  # A custom step's own validation may raise anything.
        log.exception("The diff of plan %s could not be worked out.", plan.id)
        return replace(changes, problem="The server's log says why.")
    hooks = [_of_no_tenant(change) for change in diff.hooks]
    first = [change for change in hooks if change.stage == Hook.BEFORE]
    last = [change for change in hooks if change.stage != Hook.BEFORE]
    groups = [
        *([] if plan.hooks.has_completed(Hook.BEFORE) else first),
        *diff.groups,
        *(last if wave == len(plan.waves) - 1 else []),
    ]
    by_step = groupby(groups, lambda group: (group.stage, group.type))
    steps = [StepChanges(stage, type, list(own)) for (stage, type), own in by_step]
    return replace(changes, steps=steps, shows_current=caller.access.role.covers(Role.OPERATOR))


def _of_no_tenant(change: ChangeView) -> ChangeGroupView:
    return ChangeGroupView(**dict(change), tenants=[])


def _sample(ledger: Ledger, record: PlanRecord, index: int, definition: PlanDefinition) -> list[Tenant]:
    """Returns the wave's tenants that have not ended, or some that are spread evenly over them."""
    plan_id, wave = record.plan.id, record.plan.waves[index]
    positions: Sequence[int] = range(wave.start, wave.stop)
    if record.tally.unended([index]) < wave.size:
        briefs = ledger.tasks.briefs(plan_id, positions)
        positions = [brief.position for brief in briefs if not brief.status.ended]
    steps = len(definition.preflight) + sum(len(stage.steps) for stage in definition.stages)
    size = min(len(positions), _MOST_TENANTS, max(_MOST_STEPS // steps, 1))
    ids = (task_id(plan_id, positions[at * len(positions) // size]) for at in range(size))
    return [stored.task.tenant for stored in ledger.tasks.read(ids)]
