"""Defines the rules, and the verdict in which the checker collects its findings."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum


class Rule(StrEnum):
    LOST = "no plan lost"
    STUCK = "no plan stuck"
    ONCE = "one plan for a key or a firing"
    CHECKPOINT = "no checkpointed stage repeated"
    REPEAT = "no step repeated without cause"
    KEY = "one idempotency key for a step"
    STRAY = "no effect outside its step"
    TENANT = "no two plans on one tenant"
    CAP = "no cap passed"
    ROLLBACK = "rollbacks exact"
    COMPLETED = "COMPLETED is true"
    UNLISTED = "ROLLED_BACK is true"
    SETTLED = "no step left while it can act"
    VERSION = "no older version over a newer"
    HOOK = "hooks run once, in their turn"
    GATE = "gates stop harm, and nothing else"
    TIME = "no start outside a window, or in a freeze"
    NOTIFIED = "every end announced"
    UNANSWERED = "every send_task answered"
    PART_DONE = "no action left part done"
    REPLAY = "replay equals live state"
    LEAK = "no lock, slot or key leaked"
    MISHAP = "no process fails by itself"
    VACUOUS = "the run is not vacuous"


@dataclass
class Verdict:
    violations: list[tuple[Rule, str]] = field(default_factory=list)
    # Counts the cases that the guarantees allow, by their cause.
    excused: Counter[str] = field(default_factory=Counter)
    # Counts each kind of work that the run covered.
    seen: Counter[str] = field(default_factory=Counter)

    def fail(self, rule: Rule, why: str) -> None:
        self.violations.append((rule, why))

    @property
    def broken(self) -> set[Rule]:
        return {rule for rule, _ in self.violations}
