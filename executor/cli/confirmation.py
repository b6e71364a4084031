"""Says on the terminal all that will follow from an action, and asks whether to go ahead."""

import sys
from collections.abc import Sequence

from executor.cli.output import confirm, printable, stderr, warn
from executor.status.consequences import Consequences


def can_ask(yes: bool) -> bool:
    return not yes and sys.stdin.isatty()


def confirm_consequences(question: str, consequences: Sequence[Consequences]) -> None:
    """Raises Declined unless the person agrees."""
    warn(warning for effects in consequences for warning in effects.warnings)
    stderr.print(printable(question))
    for effects in consequences:
        plan = f"Plan {effects.plan_name} {effects.plan_id}: " if len(consequences) > 1 else ""
        for line in effects.lines:
            stderr.print(printable(f"  {plan}{line}"))
    final = dict.fromkeys(effects.finality for effects in consequences if effects.finality)
    confirm(" ".join(["Go ahead?", *final]))


def confirm_if_more_follows(consequences: Sequence[Consequences], yes: bool) -> bool:
    """Asks only if the action reaches beyond what it names. Where it cannot ask, it warns instead.

    Returns whether the person was asked.
    """
    further = [effects for effects in consequences if effects.beyond_selection]
    if further and can_ask(yes):
        plans = ", ".join(f"{effects.plan_name} {effects.plan_id}" for effects in further)
        confirm_consequences(f"More will follow from this {further[0].action} in plan {plans}:", consequences)
        return True
    warn(
        f"In plan {effects.plan_id}: {sentence}"
        for effects in further
        for sentence in effects.beyond_selection
    )
    return False
