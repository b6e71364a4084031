"""One call of a user's `run` or `undo`: what it is given, and how it ended."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from executor.domain.outcomes import StepError, Wait
from executor.domain.spec import StepSpec, Tenant
from executor.domain.storable import storable
from executor.domain.trace import Trace
from executor.steps.context import PlanInfo
from executor.steps.custom.interrupts import Interrupts
from executor.steps.custom.public import Step, StepContext, TenantData

State = dict[str, Any]


@dataclass(frozen=True)
class Call:
    """The arguments of the call. `StepContext` describes most of them."""

    # The step's type and its own fields, rendered.
    fields: StepSpec
    undo: bool
    tenant: Tenant
    plan: PlanInfo
    idempotency_key: str
    attempt: int
    state: State
    run_state: State
    run_output: Any
    trace: Trace | None
    force: bool
    sensitive: bool


class Callbacks(NamedTuple):
    """What the user's code can ask of the worker. The first two raise if the step must not go on."""

    save: Callable[[State], None]
    time_left: Callable[[], float]
    leave: Callable[[str], None]
    # Takes raw text, as `RunContext.log` does.
    log: Callable[[str], None]


@dataclass(frozen=True)
class Ending:
    # The state that the call left. None if that cannot be stored, or was lost with the step's process.
    state: State | None
    # A Wait, or the step's output.
    result: Any = None
    error: BaseException | None = None
    # The call was cut off at an unknown point, so what it had sent may still take effect.
    cut_off: bool = False
    # The call has left these running in its step process.
    left_threads: bool = False
    left_programs: bool = False
    # The call has run a program to its end, and that may have left others running.
    ran_programs: bool = False


def perform(step: Step, call: Call, callbacks: Callbacks) -> Ending:
    """Calls the user's code in this process."""
    interrupts, state = Interrupts(), call.state
    context = StepContext(
        tenant=TenantData(deepcopy(call.tenant)),
        plan=call.plan,
        idempotency_key=call.idempotency_key,
        attempt=call.attempt,
        state=state,
        save=partial(interrupts.watch, lambda: callbacks.save(storable(state, "state"))),
        time_left=partial(interrupts.watch, callbacks.time_left),
        run_state=call.run_state,
        output=call.run_output,
        traceparent=call.trace.parent if call.trace else None,
        tracestate=call.trace.state if call.trace else None,
        log=lambda text: callbacks.log(str(text).removesuffix("\n") + "\n"),
        force=call.force,
        leave=lambda what: interrupts.watch(partial(callbacks.leave, str(what))),
    )
    result: Any = None
    error: BaseException | None = None
    try:
        returned = interrupts.unwrap(partial(step.undo if call.undo else step.run, context))
        result = returned if isinstance(returned, Wait) else storable({"output": returned}, "step")["output"]
    except SystemExit as exit:
        error = RuntimeError(f"the step called sys.exit({exit.code!r})").with_traceback(exit.__traceback__)
    except BaseException as raised:
        error = raised
    try:
        return Ending(storable(state, "state"), result, error)
    except StepError as unstorable:
        return Ending(None, error=unstorable)
