"""Puts a cron expression into words."""

from functools import lru_cache

from executor.domain.schedule.expression import FIELDS, Expression, Field
from executor.domain.schedule.steps import step_in


@lru_cache(maxsize=1024)
def in_words(expression: Expression) -> str:
    # Imported here, because the library loads its translations at import, and few commands need it.
    from cron_descriptor import Options, get_description

    fields = Expression(*map(_spell_out, FIELDS, expression))._asdict()
    fields["day"] = fields["day"].replace("31W", "LW")
    words = str(
        get_description(" ".join(fields.values()), Options(use_24hour_time_format=True, locale_code="en_US"))
    )
    if fields["day"].startswith("*/"):
        words = words.replace(" days", " days from the 1st of each month", 1)
    needs_both_days = "*" in (expression.day[0], expression.weekday[0])
    return words.replace(", or on ", ", only on ") if needs_both_days else words


def _spell_out(field: Field, text: str) -> str:
    """Lists the values of a step where "every N" would be wrong: `*/7` is not every 7 minutes."""
    items = [part for item in text.split(",") for part in _spell_item(field, item, alone=item == text)]
    return ",".join(sorted(set(items), key=int) if all(map(str.isdigit, items)) else items)


def _spell_item(field: Field, item: str, *, alone: bool) -> list[str]:
    if item.startswith("L"):
        return [f"{item[1:]}L"]
    if not (step := step_in(field, item)) or step.size == 1:
        return [item]
    if len(step.values) > 1:
        if field.title == "year":
            return [item.replace("*", f"{field.least}-{field.most}")]
        # `in_words` adds that such days are counted from the 1st.
        is_even = field.cycle % step.size == 0 if field.cycle else alone and item.startswith("*")
        if is_even:
            return [item]
    return [str(value) for value in step.values]
