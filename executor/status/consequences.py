"""What an action will do, as figures and as the sentences that every confirmation shows."""

import shlex
from collections.abc import Iterator
from enum import StrEnum

from pydantic import Field, computed_field

from executor.domain.hook import Hook
from executor.domain.request import Action
from executor.domain.view import View, counted

_NAMES_SHOWN = 8


class HookEffect(StrEnum):
    RUNS = "runs"
    RUNS_AGAIN = "runs again"
    IS_UNDONE = "is undone"


class LaterChange(View):
    """Selected tenants that a later plan has changed since. Only `force` goes over its change."""

    plan_id: str
    count: int
    # One of those tenants.
    tenant: str
    # Whether the action would undo them, as opposed to running their stages.
    undo: bool


class Dependent(View):
    """Another plan, some of whose Tasks wait for a version that it `requires`."""

    plan_id: str
    plan_name: str
    version: str
    # The id of the plan that they wait for: the one that is acted on, or another dependent.
    waits_for: str
    # How many of its Tasks wait. It is null if the caller sees only part of that plan.
    tenants: int | None


class Consequences(View):
    """What an action would do now. What follows from it supposes that no more tenants or gates fail."""

    action: Action
    plan_id: str
    plan_name: str
    # Whether the action is for the whole plan, and not for a wave or named tenants.
    whole: bool
    force: bool = False
    terminate: bool = False
    # False if the action would change nothing, even with `force` or `from_start`.
    applies: bool = True
    # The tenants that it acts on. For a rollback, those that have something to undo.
    tenants: int = 0
    # Of those in a retry, the ones whose rollback goes on, and the ones that run every stage again.
    undoing: int = 0
    from_start: int = 0
    # The tenants that a rollback cancels, because they have not begun.
    cancelled: int = 0
    # The tenants that a retry takes only with `from_start`, because their checkpoints have expired.
    expired: int = 0
    # Why other selected tenants are left out.
    left_out: list[str] = Field(default_factory=list)
    later_changes: list[LaterChange] = Field(default_factory=list)
    # Whether one tenant that refuses the action keeps it from all the others.
    all_or_none: bool = False
    # The untouched tenants that then start, the waves that open, and the wave that then awaits approval.
    starts: int = 0
    waves: list[str] = Field(default_factory=list)
    awaits: str | None = None
    # Whether an approval overrides a gate.
    overrides_gate: bool = False
    hooks: dict[Hook, HookEffect] = Field(default_factory=dict)
    # The unfinished tenants outside the selection, which a pause, cancel or rollback does not stop.
    others: int = 0
    # Whether tenants may still start while the question is open.
    is_running: bool = False
    stays_paused: bool = False
    # Why the plan starts no more tenants afterwards, or why `rollback_all` then undoes it.
    stopped_by: str | None = None
    rolled_back_by: str | None = None
    beyond_undo: list[str] = Field(default_factory=list)
    # The tenants that have begun an irreversible stage, and whether an irreversible `after` has begun.
    irreversible: int = 0
    irreversible_after: bool = False
    # The plans that wait for this one, and the most tenants for which the action ends that wait.
    dependents: list[Dependent] = Field(default_factory=list)
    ends_waits: int = 0
    # Of the tenants in a drop, those that stay `partial`, and one of them.
    stay_partial: int = 0
    partial_tenant: str | None = None
    # The version that those were to reach. It is null if one of them failed to roll back.
    partial_version: str | None = None
    # For an update, each setting's old and new value.
    settings: dict[str, tuple[str, str]] = Field(default_factory=dict)
    # Stands for all of this. Given to the action as `expect`, it refuses the action if more would follow.
    stamp: str = ""

    @property
    def changed_since(self) -> int:
        return sum(change.count for change in self.later_changes)

    @property
    def fails_dependents(self) -> bool:
        return self.action in (Action.CANCEL, Action.ROLLBACK) or self.rolled_back_by is not None

    @property
    def beyond_selection(self) -> list[str]:
        """Says what the action does that its name does not lead one to expect."""
        starts = _starts(self) if self.action in (Action.RETRY, Action.UPDATE) else ()
        overwritten = _later_changes(self) if self.force else ()
        return [*starts, *_rollback_by_policy(self), *overwritten, *_dependents(self)]

    def is_within(self, stamp: str) -> bool:
        """Tells whether the action applies, in the state that `stamp` stands for, and does no more than then.

        A stamp is a digest of what must be the same, followed by numbers that must not have grown. The last
        number of a rollback's is `changed_since`.
        """
        (state, *numbers), (shown_state, *bounds) = self.stamp.split("."), stamp.split(".")
        if not self.applies or state != shown_state or len(numbers) != len(bounds):
            return False
        if self.action is Action.ROLLBACK and not self.force:
            # Such a rollback leaves those tenants alone, so it is enough that the person was warned.
            numbers[-1] = str(min(self.changed_since, 1))
        pairs = zip(numbers, bounds, strict=True)
        return all(bound.isdecimal() and int(number) <= int(bound[:20]) for number, bound in pairs)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def lines(self) -> list[str]:
        """What will happen, in order."""
        if not self.applies:
            return ["Nothing would change."]
        released = () if self.fails_dependents else _dependents(self)
        return [*_direct_effects(self), *_what_follows(self), *_hooks(self), *released]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> list[str]:
        """What the action overwrites, leaves out or cannot undo."""
        return list(_warnings(self)) if self.applies else []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def finality(self) -> str | None:
        """What cannot be taken back about the action itself."""
        if not self.applies:
            return None
        if self.rolled_back_by or (self.action is Action.ROLLBACK and self.whole):
            return "A rollback cannot be stopped, and the plan can never go forward again."
        if self.action is Action.ROLLBACK or self.undoing:
            return "A rollback cannot be paused or cancelled."
        if self.action is Action.CANCEL:
            return "Nothing will be undone. A cancelled tenant cannot be resumed, only retried by name."
        return None


def _tenants(number: int) -> str:
    return counted(number, "tenant")


def _direct_effects(effects: Consequences) -> Iterator[str]:
    tenants = _tenants(effects.tenants)
    match effects.action:
        case Action.APPROVE if effects.overrides_gate:
            yield (
                "Missing or inconclusive data no longer holds this wave, so the plan goes on without that "
                "proof. A breach still stops it."
            )
        case Action.UPDATE:
            yield from (
                f"`{name}` changes from {old} to {new}." for name, (old, new) in effects.settings.items()
            )
        case Action.PAUSE:
            yield f"{tenants} will start no new stage until resumed. Running stages end first."
        case Action.RESUME if effects.tenants:
            yield f"{tenants} will go on after the pause."
        case Action.CANCEL:
            when = "at once" if effects.terminate else "after its current stage"
            yield f"{tenants} will be cancelled. One that has begun stops {when}, and may be partly changed."
        case Action.RETRY:
            yield from _retry_effects(effects)
        case Action.ROLLBACK:
            yield from _rollback_effects(effects)
        case Action.DROP:
            yield f"{tenants} will be recorded as fixed by hand, and leave the dead letters. Nothing runs."
            yield "Such a Task keeps its status and counts against the failure budget as before."
            yield "A retry of the plan skips it."
            yield from _partial_versions(effects)


def _partial_versions(effects: Consequences) -> Iterator[str]:
    if not (tenant := effects.partial_tenant):
        return
    is_one = effects.stay_partial == 1
    which = tenant if is_one else f"{_tenants(effects.stay_partial)}, such as {tenant},"
    words = [effects.plan_name, effects.partial_version or "VERSION", "--tenant", tenant if is_one else "ID"]
    yield (
        f"The version of {which} stays `partial` until you record it: "
        f"`executor record {shlex.join(words)} --replace`."
    )


def _retry_effects(effects: Consequences) -> Iterator[str]:
    if going_on := effects.tenants - effects.undoing - effects.from_start:
        yield f"{_tenants(going_on)} will run again, after any stages already completed."
    if effects.from_start:
        yield f"{_tenants(effects.from_start)} will run every stage again."
    if effects.undoing:
        yield f"The failed rollback of {_tenants(effects.undoing)} will go on."


def _rollback_effects(effects: Consequences) -> Iterator[str]:
    kept = 0 if effects.force else effects.changed_since
    if undone := effects.tenants - kept - effects.irreversible:
        yield f"{_tenants(undone)} will be rolled back, last stage first."
    elif not effects.tenants:
        yield "No tenant has anything to undo so far."
    if effects.cancelled:
        meanwhile = " Any that begin before you confirm are rolled back too." if effects.is_running else ""
        yield f"{counted(effects.cancelled, 'untouched tenant')} will be cancelled.{meanwhile}"


def _starts(effects: Consequences) -> Iterator[str]:
    if effects.starts:
        untouched = counted(effects.starts, "untouched tenant")
        if effects.action is Action.RETRY:
            yield f"If the retry succeeds, the plan goes on: {untouched} will then start too."
        else:
            yield f"{untouched} will start."


def _what_follows(effects: Consequences) -> Iterator[str]:
    yield from _starts(effects)
    further = (
        "" if effects.action is Action.APPROVE and len(effects.waves) == 1 else ", with no further approval"
    )
    if len(effects.waves) == 1:
        yield f"Wave {effects.waves[0]} will open{further}."
    elif effects.waves:
        names, more = ", ".join(effects.waves[:_NAMES_SHOWN]), len(effects.waves[_NAMES_SHOWN:])
        yield f"Waves {names}{f' and {more:,} more' if more else ''} will open in turn{further}."
    if effects.awaits:
        yield f"Wave {effects.awaits} will then wait for approval."
    if effects.stopped_by:
        yield f"No untouched tenant will start: {effects.stopped_by}."
    if effects.stays_paused:
        yield "The plan is paused, so no stage starts until it is resumed."
    if effects.others:
        yield f"This does not stop the plan's {counted(effects.others, 'other unfinished tenant')}."


def _dependents(effects: Consequences) -> Iterator[str]:
    for other in effects.dependents[:_NAMES_SHOWN]:
        plan = f"Plan {other.plan_name} {other.version} ({other.plan_id})"
        awaited = "this one" if other.waits_for == effects.plan_id else f"plan {other.waits_for}"
        most = min(other.tenants or 0, effects.ends_waits)
        tenants = f"Up to {most:,} of its tenants" if most else "Its tenants"
        outcome = (
            "will then fail, unless they get the version in another way"
            if effects.fails_dependents
            else "will then go on too, as each gets the version"
        )
        yield f"{plan} waits for {awaited} through `requires`. {tenants} {outcome}."
    if rest := effects.dependents[_NAMES_SHOWN:]:
        yield f"The same goes for {counted(len(rest), 'other plan')}."


def _hooks(effects: Consequences) -> Iterator[str]:
    when = {
        Hook.BEFORE: "before any tenant starts",
        Hook.AFTER: "once every tenant has completed",
        Hook.FINALLY: "when the plan ends",
    }
    for hook, effect in effects.hooks.items():
        if hook is Hook.GATES:
            yield "The gates look again."
        elif effect is HookEffect.IS_UNDONE:
            yield f"`{hook}` is undone {'after' if hook is Hook.BEFORE else 'before'} the tenants."
        else:
            yield f"`{hook}` {effect} {when[hook]}."


def _rollback_by_policy(effects: Consequences) -> Iterator[str]:
    if effects.rolled_back_by:
        yield f"`on_failure: rollback_all` will then roll back the whole plan: {effects.rolled_back_by}."


def _if_refused(effects: Consequences) -> str:
    return "nothing is retried" if effects.all_or_none else "each is left out"


def _later_changes(effects: Consequences) -> Iterator[str]:
    for change in effects.later_changes[:_NAMES_SHOWN]:
        which = f"{_tenants(change.count)}, such as {change.tenant}" if change.count > 1 else change.tenant
        without = "each such rollback fails and undoes nothing" if change.undo else _if_refused(effects)
        unforced = "" if effects.force else f" Without force, {without}."
        yield f"Plan {change.plan_id} has since changed {which}.{unforced} Force overwrites that change."
    if rest := effects.later_changes[_NAMES_SHOWN:]:
        yield f"Other later plans have changed {_tenants(sum(change.count for change in rest))} more."


def _warnings(effects: Consequences) -> Iterator[str]:
    yield from _rollback_by_policy(effects)
    yield from _later_changes(effects)
    if effects.fails_dependents:
        yield from _dependents(effects)
    if effects.expired:
        tenants = _tenants(effects.expired)
        yield f"The checkpoint of {tenants} has expired. Unless run from the start, {_if_refused(effects)}."
    if effects.irreversible:
        yield f"{_tenants(effects.irreversible)} began an irreversible stage, which not even force undoes."
    if effects.irreversible_after:
        outcome = "Force undoes the tenants all the same" if effects.force else "The rollback needs force"
        yield f"`after` is irreversible, and has begun. {outcome}."
    if effects.force and effects.action is Action.ROLLBACK:
        yield "Force also overwrites values that were changed by hand, and does not wait for an overdue step."
    if effects.force and effects.action is Action.CANCEL:
        yield "Force frees a tenant whose step does not stop. That step can still change the tenant."
    if effects.terminate:
        yield "Running steps are interrupted. A request that was already sent may still take effect."
    yield from effects.left_out
    yield from effects.beyond_undo
