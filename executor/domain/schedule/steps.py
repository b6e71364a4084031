"""Works out what a cron step such as `*/5` or `10-50/20` matches. A step restarts when its field wraps."""

from typing import NamedTuple

from executor.domain.schedule.expression import FIELDS, ITEM, Field, seven_fields


class CronStep(NamedTuple):
    size: int
    # The values that the step matches, in the order in which it reaches them.
    values: list[int]


def step_in(field: Field, item: str) -> CronStep | None:
    """Returns the step in one comma-separated item of a valid field, or None if the item has no step."""
    if not (found := ITEM.fullmatch(item)) or not found["step"]:
        return None
    low = field.least if found["low"] == "*" else field.value(found["low"])
    high = field.value(found["high"]) if found["high"] else field.most
    size = int(found["step"])
    cycle = field.cycle or field.most - field.least + 1
    if high < low:
        high += cycle
    # The modulo brings a range that wraps back into the field, and turns Sunday's 7 into 0.
    values = ((value - field.least) % cycle + field.least for value in range(low, high + 1, size))
    return CronStep(size, list(dict.fromkeys(values)))


def check_steps(text: str) -> None:
    """Raises ValueError if a step in a valid expression never reaches a second value.

    A step of one whole cycle, such as `*/60` minutes, is accepted: it does what it says with one value.
    """
    for field, written in zip(FIELDS, seven_fields(text.strip()), strict=True):
        for item in written.split(","):
            step = step_in(field, item)
            if step and len(step.values) == 1 and step.size not in (1, field.cycle):
                value, unit = step.values[0], field.title.split()[0]
                name = field.names[value - field.least] if field.names else value
                raise ValueError(
                    f"{item} matches only the {field.title} {name}, so it cannot fire every {step.size} "
                    f"{unit}s: a step does not carry over the end of its range. Write {value} alone, "
                    "take a smaller step, or use several schedules, "
                    'as "0 0/3 * * *" and "30 1/3 * * *" for every 90 minutes'
                )
