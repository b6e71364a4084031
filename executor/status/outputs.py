"""Describes the outputs that a plan's Tasks have kept."""

from collections.abc import Iterable, Iterator
from itertools import chain

from executor.domain.errors import BadInput, NotFound
from executor.domain.spec import PlanDefinition
from executor.domain.task import task_id
from executor.domain.values import as_text, nearest
from executor.ledger.ledger import Ledger
from executor.status.views import OutputView


def describe_outputs(
    ledger: Ledger, plan_id: str, positions: Iterable[int], hooks: Iterable[int], step: str | None
) -> Iterator[OutputView]:
    """Yields the outputs of the tenants and the hooks at these positions. Sensitive ones are left out."""
    from executor.steps.context.outputs import shown_outputs

    definition = ledger.plans.definition(plan_id)
    if step is not None:
        _check_step(definition, plan_id, step)
    hook_ids = [task_id(plan_id, at) for at in hooks]
    for id, tenant, stored in ledger.tasks.outputs(
        chain((task_id(plan_id, at) for at in positions), hook_ids)
    ):
        for name, output in sorted(shown_outputs(stored, definition, tenant).items()):
            if step in (None, name):
                yield OutputView(
                    task_id=id, tenant=None if id in hook_ids else tenant, step=name, output=output
                )


def _check_step(definition: PlanDefinition, plan_id: str, step: str) -> None:
    if step in definition.sensitive_ids:
        raise BadInput(f"The step {step!r} is sensitive, so its output is never shown.")
    ids = {as_text(spec["id"]) for spec in definition.all_steps if "id" in spec}
    if step not in ids:
        raise NotFound(f"Plan {plan_id} has no step with the id {step!r}; {nearest(step, ids)}")
