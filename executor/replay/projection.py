"""A plan and its Tasks, rebuilt from their events alone."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from executor.domain.errors import ExecutorError, Refused
from executor.domain.events import Event, EventType, Millis
from executor.domain.plan import Plan, Tally
from executor.domain.plan.tally import counters_of
from executor.domain.spec import PlanDefinition
from executor.domain.task import Task, task_id


class BrokenHistory(ExecutorError):
    """The events themselves are damaged, so nothing can be rebuilt from them."""


@dataclass(frozen=True)
class HistoryEntry:
    """The events of one change, with the id of their entry in the plan's history."""

    entry: str
    events: list[Event]


@dataclass
class Projection:
    plan: Plan
    definition: PlanDefinition | None = None
    tasks: dict[str, Task] = field(default_factory=dict)
    # The ids of the entries that contain a Task's events, by Task.
    entries: dict[str, list[str]] = field(default_factory=dict)
    last_entry: str = "0-0"
    events: int = 0

    @classmethod
    def of(cls, plan_id: str) -> "Projection":
        return cls(Plan(id=plan_id))

    def take(self, history: Iterable[HistoryEntry], until: Millis | None = None) -> None:
        """Applies more of the history. Events later than `until` are left out."""
        for written in history:
            for event in written.events:
                # The times of a plan or a Task never run backwards, so this leaves no gap in its events.
                if until is None or event.at <= until:
                    self._apply(event, written.entry)
            self.last_entry = written.entry

    def require_whole(self) -> None:
        plan = self.plan
        if not plan.waves or self.tasks.keys() != {task_id(plan.id, at) for at in range(plan.size)}:
            raise BrokenHistory(f"The history of plan {plan.id} is damaged: its beginning is missing.")

    @property
    def tenants(self) -> list[Task]:
        """The Tasks that do not belong to hooks."""
        return [task for task in self.tasks.values() if not task.hook]

    @property
    def tally(self) -> Tally:
        return Tally(Counter(name for task in self.tasks.values() for name in counters_of(task)))

    def _apply(self, event: Event, entry: str) -> None:
        owner: Plan | Task = self.plan
        if id := event.task_id:
            owner = self.tasks.get(id) or self.tasks.setdefault(id, Task(id=id))
            if entry not in (entries := self.entries.setdefault(id, []))[-1:]:
                entries.append(entry)
        try:
            owner.apply(event)
            if event.type is EventType.PLAN_CREATED:
                self.definition = PlanDefinition.model_validate(event.data["spec"])
        except (ValueError, LookupError, TypeError, Refused) as error:
            raise BrokenHistory(
                f"The history of plan {self.plan.id} is damaged at {entry}: {error}"
            ) from None
        self.events += 1
