"""Back-pressure: how much unfinished work a fleet takes on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pydantic import Field

from executor.domain.limits import KIB, MIB
from executor.domain.model import Model
from executor.domain.spec import PlanDefinition, Priority
from executor.domain.values import PositiveCount

# How much of a quota, and of Redis's memory, a plan of each priority may fill.
_SHARE_OF_QUOTA = {Priority.LOW: 0.8}
SHARE_OF_MEMORY = {Priority.LOW: 0.7, Priority.NORMAL: 0.8, Priority.HIGH: 0.85, Priority.URGENT: 0.9}
# What a Task takes in Redis before it starts, without its tenant's fields.
STORED_BYTES = 1600


class Quota(Model):
    """Limits on the number of unfinished Tasks, in the whole fleet and for each submitter."""

    tasks: PositiveCount | None = None
    per_submitter: PositiveCount | None = None
    # Overrides `per_submitter` for the submitters that it names.
    submitters: dict[str, PositiveCount] = Field(default_factory=dict)

    def of(self, submitter: str) -> int | None:
        # Names are compared in lower case, because keys from environment variables arrive that way.
        named = {name.lower(): most for name, most in self.submitters.items()}
        return named.get(submitter.lower(), self.per_submitter)


@dataclass(frozen=True)
class Memory:
    used: int
    limit: int


@dataclass(frozen=True)
class Ceiling:
    """A limit on one of the sums over all unfinished Tasks: their number, or their bytes."""

    code: str
    sum: str
    # `whole` is the limit, and `most` is the share of it that the plan's priority may fill. The plan `adds`
    # this much to the sum. `taken` is used by something outside the sum.
    adds: int
    most: int
    whole: int
    taken: int = 0

    @property
    def room(self) -> int:
        """Returns the highest value of the sum at which the plan still fits."""
        return self.most - self.taken - self.adds

    @property
    def never_fits(self) -> bool:
        return self.adds > self.most

    def explain(self, current: int, priority: Priority) -> str:
        share = f"a plan of {priority} priority may fill"
        if self.code == "MEMORY":
            return (
                f"Redis is short of memory: {_mib(self.taken)} are used, accepted work will need about "
                f"{_mib(current)} and this plan {_mib(self.adds)}; {share} {_mib(self.most)} of maxmemory "
                f"{_mib(self.whole)}"
            )
        whose = "the fleet" if self.code == "QUOTA" else f"submitter {self.sum.partition(':')[2]}"
        less = f", of which {share} {self.most:,}" if self.most < self.whole else ""
        return (
            f"{whose} has {current:,} unfinished Tasks and this plan adds {self.adds:,}; "
            f"the quota is {self.whole:,}{less}"
        )


def ceilings(
    definition: PlanDefinition,
    total: int,
    size: int,
    submitter: str,
    quotas: list[Quota],
    memory: Memory | None,
) -> Iterator[Ceiling]:
    """Yields the limits that a plan must fit under. Of several quotas, the strictest applies.

    `size` is about how many bytes the plan's `total` Tasks will take in Redis by their end.
    """
    given: Mapping[tuple[str, str], list[int | None]] = {
        ("QUOTA", "tasks"): [quota.tasks for quota in quotas],
        ("SUBMITTER_QUOTA", f"tasks:{submitter.lower()}"): [quota.of(submitter) for quota in quotas],
    }
    for (code, name), bounds in given.items():
        if whole := min(filter(None, bounds), default=None):
            yield Ceiling(
                code, name, total, max(1, int(whole * _SHARE_OF_QUOTA.get(definition.priority, 1))), whole
            )
    if memory:
        yield memory_ceiling(memory, definition.priority, size)


def memory_ceiling(memory: Memory, priority: Priority, adds: int) -> Ceiling:
    most = int(memory.limit * SHARE_OF_MEMORY[priority])
    return Ceiling("MEMORY", "bytes", adds, most, memory.limit, memory.used)


def _mib(size: int) -> str:
    return f"{size / MIB:,.1f} MiB" if size >= MIB else f"{size / KIB:,.0f} KiB"
