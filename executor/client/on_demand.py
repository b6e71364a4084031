"""Starts a worker for a call that waits, and checks that this worker could run the plan."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from executor.client.system import System
from executor.domain.errors import BadInput, Refused
from executor.domain.spec import PlanDefinition
from executor.engine.wait import ProvideWorker
from executor.ledger.plan_record import PlanRecord
from executor.local.store import Kind

if TYPE_CHECKING:
    from executor.steps.types import StepTypes

log = logging.getLogger(__name__)


@contextmanager
def workers_on_demand(system: System, *, always: bool = False) -> Iterator[ProvideWorker]:
    """Yields a function that starts a worker for a plan that has none.

    On a configured Redis, that function starts one only with `always`.
    """

    def provide(record: PlanRecord) -> bool:
        if record.workers or (system.store.kind is Kind.CONFIGURED and not always):
            return False
        queues = {partition.queue for partition in record.partitions if partition.queue_name}
        # If other workers are running, a named queue is left to them: it is meant for particular ones.
        if queues and not system.local_worker.running and system.backlog.workers():
            return False
        system.local_worker.require(_secret_variables(system, record))
        system.local_worker.ensure_running(queues)
        return True

    with system.local_worker.available():
        yield provide


def provide_worker_for(system: System, plan: dict[str, Any]) -> None:
    """Starts a worker for a schedule's plan, unless one is running or the Redis is a configured one."""
    from executor.templates.secrets import secrets_in, variables_of

    if system.store.kind is not Kind.CONFIGURED and not system.backlog.workers():
        system.local_worker.require(variables_of(secrets_in({**plan, "vars": None})))
        system.local_worker.ensure_running()


def check_workers(system: System, definition: PlanDefinition) -> None:
    """Checks before a `run` that the worker will have the plan's step types and secrets.

    Workers use their own secrets. A user who has set one here expects it to be used, and must be told if a
    running worker will use another.
    """
    from executor.templates.secrets import secrets_named, variables_of

    needed = variables_of(secrets_named(definition))
    if not system.backlog.workers():
        _local_types(system, definition)
        system.webhook_senders()  # This raises now for a setting that would stop the worker.
        system.local_worker.require(needed)
    elif not system.local_worker.running and (own := sorted(filter(_is_set_here, needed))):
        if system.store.kind is Kind.PRIVATE:
            raise Refused(
                f"A worker is already running, and would use its own {', '.join(own)}. "
                "Unset that here to accept it, or choose another EXECUTOR_HOME."
            )
        log.warning("The workers use their own %s, not the one that is set here.", ", ".join(own))


def _secret_variables(system: System, record: PlanRecord) -> set[str]:
    """Returns the variables of the secrets that the rest of the plan needs."""
    from executor.steps.effects import plan_undo_specs
    from executor.templates.secrets import secrets_in, secrets_named, variables_of

    definition = system.plans.definition(record.plan.id)
    types = _local_types(system, definition)
    named = (
        secrets_in(plan_undo_specs(definition, types)) if record.only_undoes else secrets_named(definition)
    )
    return variables_of(named)


def _is_set_here(variable: str) -> bool:
    from executor.templates.secrets import lacking_in

    return not lacking_in(os.environ, [variable])


def _local_types(system: System, definition: PlanDefinition) -> "StepTypes":
    """Returns the step types of a worker started here. Raises BadInput if the plan needs another."""
    from executor.engine.runner.work_units import lacking_types
    from executor.steps.built_in import BUILT_IN
    from executor.steps.custom.registry import modules
    from executor.steps.setup import step_types
    from executor.steps.types import StepTypes

    has_custom_steps = system.local_worker.shares_memory or bool(modules(system.settings.include))
    types = step_types(system.settings, None, dict) if has_custom_steps else StepTypes(None, lambda: BUILT_IN)
    if lacking := lacking_types(definition, types):
        raise BadInput(
            f"No worker is running, and one started here would lack the step type {', '.join(lacking)}. "
            "Name its module in EXECUTOR_INCLUDE, or start a worker that has it."
        )
    return types
