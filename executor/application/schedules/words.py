"""A cron expression in words."""

from functools import lru_cache

from executor.domain.schedule.expression import Expression

_VALUES = {
    "second": range(60),
    "minute": range(60),
    "hour": range(24),
    "month": range(1, 13),
    "weekday": range(7),
}


@lru_cache(maxsize=1024)
def in_words(expression: Expression) -> str:
    # It loads its translations as it is imported, and few commands need it.
    from cron_descriptor import Options, get_description

    fields = expression._asdict()
    for name, values in _VALUES.items():
        fields[name] = ",".join(_spell_out(item, values) for item in fields[name].split(","))
    fields["day"] = expression.day.replace("31W", "LW")
    words = str(
        get_description(" ".join(fields.values()), Options(use_24hour_time_format=True, locale_code="en_US"))
    )
    if expression.day.startswith("*/"):
        words = words.replace(" days", " days from the 1st of each month", 1)
    return words.replace(", or on ", ", only on ") if expression.weekday.startswith("*") else words


def _spell_out(item: str, values: range) -> str:
    if item.startswith("L"):
        return f"{item[1:]}L"
    # `*/7` is not every 7 minutes: a step starts anew each hour.
    if item.startswith("*/") and len(values) % (step := int(item[2:])):
        return ",".join(map(str, values[::step]))
    return item
