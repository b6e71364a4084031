"""Hooks: the work that belongs to a plan, and not to one of its tenants.

Each run of a hook is a Task, so it has a stage's leases, retries, journal and log. Those Tasks come after the
tenants' in the plan's positions, and are left out of its counts and budgets.
"""

from enum import StrEnum


class Hook(StrEnum):
    BEFORE = "before"
    # Looks at the gates of one wave, again and again, until they pass or fail.
    GATES = "gates"
    AFTER = "after"
    FINALLY = "finally"


# The hooks whose steps a plan lists.
STEP_HOOKS = (Hook.BEFORE, Hook.AFTER, Hook.FINALLY)

# What a hook's Task waits for, if a change to its plan may end the wait early.
RESUME, NEXT_LOOK = "a person to resume the plan", "the next look"
# What `before` waits for while a freeze covers its whole plan.
FROZEN = "a freeze to end"
