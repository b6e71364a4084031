"""What admission's rules say of a plan's closures. A closure is a closed window, or a freeze in force."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from executor.domain.events import Millis
from executor.domain.freeze import Freeze
from executor.ledger.codec import Codec, Stored

# Stands for the end of a wait that time alone does not end. lua/lib/alarms.lua has the same number.
NEVER = 10**15

FREEZE = Codec(Stored[Freeze])


@dataclass(frozen=True)
class Closures:
    """The fields are in the order in which lua/admission/read_closures.lua gives them."""

    # When each of the plan's windows opens: 0 if it is open, and NEVER if its stored openings have run out.
    opens_at: Sequence[Millis]
    # The freezes that cover the plan now or later, except those that it overrides. The last to end is first.
    freezes: Sequence[Freeze]
    # The Tasks that no start limit stops, and that are asleep, or ready under a freeze of the whole plan.
    asleep: int
    # When admission looks at them again, or 0.
    alarm: Millis
    # The time that the stored openings reach.
    openings_until: Millis
    # When the plan last went on after it had stood still, and how many Tasks had ended by then.
    woke_at: Millis
    ended_at_waking: int
    # The plans that are to bring required versions. The Tasks that wait for those are not in `asleep`.
    awaited: Sequence[str]

    @classmethod
    def of(cls, reply: Sequence[Any]) -> Self:
        opens_at, freezes, *rest = reply
        return cls(opens_at, [FREEZE.decode(text) for text in freezes], *rest)

    def freeze_of_plan(self, now: Millis) -> Freeze | None:
        """Returns a freeze that is in force for all of the plan's tenants."""
        return next(
            (freeze for freeze in self.freezes if not freeze.tenants and freeze.is_in_force(now)), None
        )
