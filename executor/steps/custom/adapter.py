"""Runs a user's Step as a step type."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, Self

from pydantic import PrivateAttr, ValidationError

from executor.domain.model import Flaw, explain, invalid_fields
from executor.domain.outcomes import StepError, Wait
from executor.domain.schema import json_schema
from executor.domain.spec import StepSpec
from executor.domain.values import as_text, snake_case
from executor.steps.base import COMMON, BaseStep, Deferred, Effect, Preview
from executor.steps.context import Journal, RunContext
from executor.steps.custom.call import Call, Callbacks, Ending, State, perform
from executor.steps.custom.public import Step
from executor.steps.targets import Targets

_WHOLE_MODEL = ""


class Foreign(BaseStep):
    """A step whose own fields are checked elsewhere: by a user's Step class, or by a registered schema."""

    own_effect: ClassVar[Effect]
    _fields: StepSpec = PrivateAttr()

    @classmethod
    def from_fields(cls, fields: StepSpec, resources: object) -> Self:
        step = cls.model_validate({key: fields[key] for key in fields.keys() & COMMON})
        step._fields = {key: value for key, value in fields.items() if key not in COMMON}
        step._check(resources)
        return step

    def _check(self, resources: object) -> None:
        """Checks the step's own fields, and raises ValidationError if they are invalid."""

    @classmethod
    def effect(cls, spec: StepSpec) -> Effect:
        return cls.own_effect

    @classmethod
    def is_check(cls, spec: StepSpec) -> bool:
        """A step that only reads and has an `id` is there for its output."""
        return cls.own_effect is Effect.NONE and "id" not in spec

    def preview(self) -> list[Preview]:
        return [Preview(self.type, as_text(self._fields))]


class Custom(Foreign):
    """A step type that calls the user's Step class `own`."""

    own: ClassVar[type[Step]]
    _step: Step = PrivateAttr()
    _isolated: Callable[[Call, Callbacks], Ending] | None = PrivateAttr(None)

    @property
    def step(self) -> Step:
        return self._step

    def _check(self, resources: object) -> None:
        """Validates the fields whose values are known, so that a user's validator never sees a Deferred.

        If a field is deferred, errors about it and about the whole model are ignored: they need its value.
        """
        if isinstance(resources, Targets) and resources.isolated:
            # Validators are users' code too, so they are left to the step's process.
            self._isolated = resources.isolated
            return
        names = {snake_case(field.alias or name) for name, field in self.own.model_fields.items()}
        deferred = names & {
            snake_case(key) for key, value in self._fields.items() if isinstance(value, Deferred)
        }
        given = {key: value for key, value in self._fields.items() if snake_case(key) not in deferred}
        try:
            self._step = self.own.model_validate(given)
        except ValidationError as invalid:
            ignored = {_WHOLE_MODEL, *deferred} if deferred else set()
            if flaws := [flaw for flaw in explain(invalid) if _field_of(flaw) not in ignored]:
                raise invalid_fields(flaws) from None

    def run(self, context: RunContext) -> Any:
        return self._call(context, context.idempotency_key, None)

    def undo(self, context: RunContext, journal: Journal) -> Wait | None:
        """Calls the user's `undo` for each run, the latest first, as a retry may build on an earlier run."""
        runs, state = _runs(context.redactor.unseal(list(journal.own))), context.state
        while (done := state.get("undone", 0)) < len(runs):
            outcome = self._call(context, f"{context.idempotency_key}-{done}", runs[-1 - done])
            if isinstance(outcome, Wait):
                return outcome
            state.update(undone=done + 1, own={})
            context.guard.save()
        return None

    def _call(self, context: RunContext, key: str, undone: dict[str, Any] | None) -> Any:
        """Calls the user's `run`, or `undo` for the run `undone`. Its state is kept, however it ends."""
        keeper = _StateKeeper(context, key, journals=self.acts_by_users_code and not context.guard.undoing)
        call = Call(
            fields={"type": self.type, **self._fields},
            undo=undone is not None,
            tenant=context.tenant,
            plan=context.plan,
            idempotency_key=key,
            attempt=context.attempt,
            state=context.redactor.unseal(context.state.get("own", {})),
            run_state=undone["state"] if undone else {},
            run_output=undone["output"] if undone else None,
            trace=context.guard.trace,
            force=context.guard.force,
            sensitive=self.sensitive,
        )
        callbacks = Callbacks(keeper.save, keeper.time_left, partial(self._leave, context), context.log)
        ending = (self._isolated or partial(perform, self._step))(call, callbacks)
        if ending.cut_off and self.acts_by_users_code:
            context.guard.doubt()
        if ending.state is not None:
            keeper.keep(ending.state, None if isinstance(ending.result, Wait) else ending.result)
        if ending.error:
            raise ending.error
        return ending.result

    def _leave(self, context: RunContext, what: str) -> None:
        withheld = f"something of {self.type}; the rest is withheld, because the step is sensitive"
        context.leave(withheld if self.sensitive else what)


class _StateKeeper:
    """Stores the state of one call of the user's code."""

    def __init__(self, context: RunContext, key: str, *, journals: bool) -> None:
        self._context, self._key, self._journals = context, key, journals

    def keep(self, state: State, output: object = None) -> bool:
        """Keeps the state, and journals it if an undo will need it. Returns True if that took a commit."""
        context, before = self._context, self._context.state.get("own")
        context.state["own"] = sealed = context.redactor.seal(state)
        if not self._journals or (sealed == (before or {}) and output is None):
            return False
        record = {"run": context.guard.stage_run, "key": self._key, "state": sealed}
        amend = "journalled" in context.state
        context.state["journalled"] = True
        context.guard.journal({**record, "output": context.redactor.seal(output)}, amend=amend)
        return True

    def save(self, state: State) -> None:
        if not self.keep(state):
            self._context.guard.save()
        self._context.guard.check()

    def time_left(self) -> float:
        self._context.guard.check()
        if (left := self._context.guard.time_left()) <= 0:
            raise StepError("the step was still running", transient=True, code="STAGE_TIMEOUT")
        return left


def _field_of(flaw: Flaw) -> str:
    path, _ = flaw
    return snake_case(str(path[0])) if path else _WHOLE_MODEL


def _runs(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Returns the last record of each run, without runs that add nothing to the next with the same key."""
    latest = list({record["run"]: record for record in records}.values())

    def adds_nothing(run: dict[str, Any], later: dict[str, Any]) -> bool:
        return (
            run["key"] == later["key"]
            and run["state"] in ({}, later["state"])
            and run["output"] in (None, later["output"])
        )

    runs = [run for run, later in pairwise(latest) if not adds_nothing(run, later)] + latest[-1:]
    # A run that died before it could journal anything may still have had its effect.
    return runs or [{"state": {}, "output": None}]


def path_fields(schema: dict[str, Any]) -> frozenset[str]:
    """Returns the fields that are paths, into which no empty value may go.

    With an empty value, `flags/{{ tenant.flag }}` would be the whole folder.
    """
    return frozenset(
        snake_case(name)
        for name, field in schema.get("properties", {}).items()
        for kind in (field, field.get("items"), *field.get("anyOf", ()))
        if isinstance(kind, dict) and str(kind.get("format")).endswith("path")
    )


def adapt(own: type[Step]) -> type[Custom]:
    """Returns the step type that runs a user's Step class."""
    if own.read_only:
        effect = Effect.NONE
    elif own.undo is not Step.undo:
        effect = Effect.REVERSIBLE
    else:
        effect = Effect.LASTING
    names = {"__module__": __name__, "own": own, "own_effect": effect}
    names["name_fields"] = path_fields(json_schema(own))
    names["acts_by_users_code"] = not own.read_only
    return type(own.__name__, (Custom,), names)
