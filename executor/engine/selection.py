"""Finds the plan and the Tasks that a command names."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from unicodedata import normalize

from executor.domain.errors import BadInput, NotFound
from executor.domain.plan import Plan
from executor.domain.task import position_of, task_id
from executor.domain.values import listed, nearest
from executor.ledger.ledger import Ledger

# Matches a Task's id, or a stage's Celery id, which adds the stage and the dispatch epoch.
_TASK_ID = re.compile(r"([0-9a-f]{16})-([0-9]{1,9})(?:-[0-9]+-[0-9]+)?")
_NAMES_SHOWN = 20

Tenants = str | Iterable[str] | None


@dataclass(frozen=True)
class Selection:
    plan_id: str
    positions: Sequence[int]
    wave: int | None = None
    # True if a person named each of these Tasks, and did not ask for a whole plan or wave.
    named: bool = False

    @property
    def whole(self) -> bool:
        return self.wave is None and not self.named

    @property
    def task_ids(self) -> Iterator[str]:
        return (task_id(self.plan_id, position) for position in self.positions)


def select(ledger: Ledger, reference: str, tenants: Tenants = None, wave: str | None = None) -> Selection:
    """Returns the selected Tasks. `reference` is a plan's id or name, a Task's id, or a stage's Celery id."""
    if not isinstance(reference, str):
        raise BadInput(f"Name a plan by its id or name, not by a {type(reference).__name__}.")
    if single_task := find_task(ledger, reference):
        if tenants is not None or wave is not None:
            raise BadInput(f"{reference} is one Task. To choose tenants or a wave, name its plan.")
        return single_task
    plan = ledger.plans.get(ledger.plans.find(reference)).plan
    index = None if wave is None else find_wave(plan, wave)
    positions = range(plan.total) if index is None else range(plan.waves[index].start, plan.waves[index].stop)
    if tenants is None:
        return Selection(plan.id, positions, index)

    names = [str(tenant) for tenant in listed(tenants)]
    if not names:
        raise BadInput("The list of tenants is empty. To act on the whole plan, leave the list out.")
    found = _positions_of(ledger, plan.id, names)
    if missing := [repr(name) for name in names if found.get(name, -1) not in positions]:
        owner = f"Plan {plan.id}" if wave is None else f"Wave {wave} of plan {plan.id}"
        absent = [name for name in names if name not in found]
        hint = _older_plan_with(ledger, plan, absent[0]) if absent and reference == plan.name else ""
        raise NotFound(f"{owner} has no tenant {', '.join(missing[:_NAMES_SHOWN])}.{hint}")
    return Selection(plan.id, sorted(set(found.values())), named=True)


def _older_plan_with(ledger: Ledger, newest: Plan, tenant: str) -> str:
    """Returns a sentence that names the newest plan of the same name that has the tenant, or ''."""
    for _, plan_id in ledger.plans.newest(newest.name):
        if _positions_of(ledger, plan_id, [tenant]):
            return f" A name means its newest plan. The older plan {plan_id} has {tenant!r}, so give that id."
    return ""


def _positions_of(ledger: Ledger, plan_id: str, names: list[str]) -> dict[str, int]:
    """Tries each name as it was typed first, because a plan of format 1 may have ids that are not in NFC."""
    ids = dict(ledger.tasks.find(plan_id, names))
    respelt = {name: nfc for name in names if name not in ids and (nfc := normalize("NFC", name)) != name}
    if respelt:
        by_nfc = ledger.tasks.find(plan_id, list(respelt.values()))
        ids |= {name: by_nfc[nfc] for name, nfc in respelt.items() if nfc in by_nfc}
    return {name: position_of(id) for name, id in ids.items()}


def find_task(ledger: Ledger, reference: str) -> Selection | None:
    """Returns None unless `reference` is the id of a Task, or of a stage, in a plan that exists."""
    if found := _TASK_ID.fullmatch(reference.strip()):
        try:
            plan = ledger.plans.get(found[1]).plan
        except NotFound:  # The reference may be a plan's name that looks like an id.
            return None
        if int(found[2]) >= plan.size:
            raise NotFound(f"Plan {found[1]} has no Task {reference.strip()}.")
        if int(found[2]) >= plan.total:
            hook = plan.hooks.runs[int(found[2]) - plan.total].hook
            raise NotFound(
                f"{reference.strip()} runs the `{hook}` of a whole plan. Name the plan: {plan.id}."
            )
        return Selection(found[1], [int(found[2])], named=True)
    return None


def find_wave(plan: Plan, name: str) -> int:
    names = [wave.name for wave in plan.waves if wave.name is not None]
    if name not in names:
        raise NotFound(f"Plan {plan.id} has no wave {name!r}; {nearest(str(name), names)}")
    return names.index(name)
