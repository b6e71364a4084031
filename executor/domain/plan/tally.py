"""Counters of a plan's Tasks. Decisions about the plan use these, so they never read its tenants' Tasks."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from executor.domain.hook import Hook
from executor.domain.states import TaskStatus
from executor.domain.task import Phase, Task

Counts = Mapping[TaskStatus, int]


def count_ended(counts: Counts) -> int:
    return sum(number for status, number in counts.items() if status.ended)


def failed_counter(wave: int | None) -> str:
    return "failed" if wave is None else f"failed:{wave}"


def counters_of(task: Task) -> list[str]:
    """Returns the names of the counters to which this Task adds one."""
    if task.hook:
        return [f"{task.hook}:{task.status}"]
    may_have_acted = task.touched or (task.progress and task.phase is Phase.STAGES)
    adds = {
        f"{task.status}:{task.wave}": True,
        f"held:{task.wave}": task.held,
        failed_counter(None): task.counted,
        failed_counter(task.wave): task.counted,
        "fresh": task.fresh and not task.status.ended,
        "dropped": task.dropped,
        "in_stage": task.progress,
        f"not_undone:{task.wave}": task.not_undone,
        f"skipped:{task.wave}": task.skipped,
        "superseded": task.superseded_by,
        "to_retry": task.to_retry,
        "to_undo": may_have_acted and not task.undo,
        "stuck": task.dead and task.undo,
        f"window:{task.wave}:{task.window}": task.window and task.status is TaskStatus.PENDING,
    }
    return [counter for counter, added in adds.items() if added]


@dataclass(frozen=True)
class Tally:
    counters: Mapping[str, int]
    # The Task of each hook's latest run.
    hooks: Mapping[Hook, Task] = field(default_factory=dict)

    def counts(self, waves: Iterable[int]) -> Counter[TaskStatus]:
        """Returns how many Tasks of these waves are in each status, without the zeros."""
        counts: Counter[TaskStatus] = Counter()
        for wave in waves:
            counts.update({status: self.counters.get(f"{status}:{wave}", 0) for status in TaskStatus})
        return +counts

    def unended(self, waves: Iterable[int]) -> int:
        return sum(number for status, number in self.counts(waves).items() if not status.ended)

    def held(self, waves: Iterable[int]) -> int:
        return self._sum("held", waves)

    def skipped(self, waves: Iterable[int]) -> int:
        return self._sum("skipped", waves)

    def not_undone(self, waves: Iterable[int]) -> int:
        return self._sum("not_undone", waves)

    def pending_by_window(self, waves: Iterable[int]) -> Counter[tuple[int, int | None]]:
        """Counts the Tasks that have yet to start, by their wave and the number of their window."""
        wanted = set(waves)
        pending = Counter[tuple[int, int | None]](
            {(wave, None): self.counters.get(f"{TaskStatus.PENDING}:{wave}", 0) for wave in wanted}
        )
        for counter, number in self.counters.items():
            if counter.startswith("window:"):
                wave, window = map(int, counter.split(":")[1:])
                if wave in wanted:
                    pending[wave, window] += number
                    pending[wave, None] -= number
        return +pending

    def _sum(self, counter: str, waves: Iterable[int]) -> int:
        return sum(self.counters.get(f"{counter}:{wave}", 0) for wave in waves)

    def failed(self, wave: int | None = None) -> int:
        """Returns how many Tasks count against the budget of the wave, or of the whole plan."""
        return self.counters.get(failed_counter(wave), 0)

    @property
    def fresh(self) -> int:
        """How many unfinished Tasks still need their wave and the budget to let them start."""
        return self.counters.get("fresh", 0)

    @property
    def dropped(self) -> int:
        return self.counters.get("dropped", 0)

    @property
    def in_stage(self) -> int:
        return self.counters.get("in_stage", 0)

    @property
    def superseded(self) -> int:
        return self.counters.get("superseded", 0)

    @property
    def to_retry(self) -> int:
        return self.counters.get("to_retry", 0)

    @property
    def to_undo(self) -> int:
        return self.counters.get("to_undo", 0)

    @property
    def stuck(self) -> int:
        """How many Tasks have an undo that failed, and have not been dropped."""
        return self.counters.get("stuck", 0)
