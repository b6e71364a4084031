"""Checks cron expressions, and rewrites them into a form that croniter reads correctly."""

import calendar
import re
from typing import NamedTuple

from executor.domain.values import nearest

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LONGEST = 1000
ITEM = re.compile(r"(?P<low>\*|\w+)(?:(?<!\*)-(?P<high>\w+))?(?:/(?P<step>\d+))?", re.ASCII)
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday"


class Field(NamedTuple):
    title: str
    least: int
    most: int
    # After how many values the field wraps around. None if that varies, or if it never does.
    cycle: int | None = None
    names: tuple[str, ...] = ()

    def value(self, word: str) -> int:
        """Returns the number for a value or a name such as `MON`, or raises ValueError."""
        for number, name in enumerate(self.names, self.least):
            if word in (name.upper(), name[:3].upper()):
                return number
        if word in ("R", "H"):
            raise ValueError(f"{word} stands for a value that is drawn at random; give a fixed {self.title}")
        if not word.isdigit() or not self.least <= int(word) <= self.most:
            names = f" or a name such as {self.names[1][:3].upper()}" if self.names else ""
            raise ValueError(f"the {self.title} must be {self.least}-{self.most}{names}, not {word}")
        return int(word)


_DAY = Field("day of the month", 1, 31)
_MONTH = Field("month", 1, 12, 12, tuple(_MONTHS.split()))
_WEEKDAY = Field("day of the week", 0, 7, 7, tuple(_WEEKDAYS.split()))
_YEAR = Field("year", 1970, 2099)
FIELDS = (
    Field("second", 0, 59, 60),
    Field("minute", 0, 59, 60),
    Field("hour", 0, 23, 24),
    _DAY,
    _MONTH,
    _WEEKDAY,
    _YEAR,
)


class Expression(NamedTuple):
    second: str
    minute: str
    hour: str
    day: str
    month: str
    weekday: str
    year: str

    def __str__(self) -> str:
        # croniter stops at 2099 if it is given a year, even `*`.
        return " ".join(self[:-1] if self.year == "*" else self)


def parse(text: str) -> Expression:
    """Returns the expression's seven fields, or raises ValueError with the cause."""
    expression = Expression(*map(_read_field, FIELDS, seven_fields(text.strip())))
    day, weekday = expression.day, expression.weekday
    by_occurrence = [bool(re.search("[#L]", item)) for item in weekday.split(",")]
    if any(by_occurrence) and not all(by_occurrence):
        raise ValueError("days of the week with # or L cannot be listed with plain ones")
    if (any(by_occurrence) and day != "*") or ("W" in day and weekday != "*"):
        raise ValueError("with W, # or L on a weekday, the other day field must be * or ?")
    _check_the_date_exists(expression)
    return expression


def seven_fields(text: str) -> list[str]:
    """Splits an expression or an alias into seven fields, and fills in those that it leaves out."""
    if len(text) > _LONGEST:
        raise ValueError(f"is longer than the limit of {_LONGEST:,} characters")
    if text.startswith("@") and text.lower() not in _ALIASES:
        raise ValueError(f"{text} names no time; {nearest(text.lower(), _ALIASES)}")
    if re.match("(CRON_)?TZ=", text):
        raise ValueError("give the zone as `timezone`, not in the expression")
    match fields := _ALIASES.get(text.lower(), text).upper().split():
        case [_, _, _, _, _]:
            return ["0", *fields, "*"]
        case [_, _, _, _, _, last] if re.match(r"\d{4}", last):
            # Other crons read these six as five fields and a year, so only a single moment is accepted.
            if not all(map(str.isalnum, fields)):
                raise ValueError(
                    "six fields that end in a year are one moment (second minute hour day month year); "
                    "for more, give seven: second minute hour day month weekday year"
                )
            return [*fields[:-1], "*", last]
        case [_, _, _, _, _, _]:
            return [*fields, "*"]
        case [_, _, _, _, _, _, _]:
            return fields
    raise ValueError(
        f"has {len(fields)} field{'s' * (len(fields) != 1)}; give five (minute hour day month weekday), "
        "six with seconds first, or seven with a year last"
    )


def _read_field(field: Field, text: str) -> str:
    if text == "?" and field in (_DAY, _WEEKDAY):
        return "*"
    if field is _DAY and (nearest_to := re.fullmatch(r"(L|\d+)W", text)):
        # In a shorter month, croniter takes `31W` to mean its last weekday.
        return "31W" if nearest_to[1] == "L" else f"{field.value(nearest_to[1])}W"
    return ",".join(_read_item(field, item) for item in text.split(","))


def _read_item(field: Field, item: str) -> str:
    if field is _DAY and re.fullmatch(r"(\d+-)?L", item):
        return item if item == "L" else f"{field.value(item[:-2])}-L"
    if field is _WEEKDAY and (last := re.fullmatch(r"(\w+)L|L(\d)", item)):
        return f"L{field.value(last[1] or last[2]) % 7}"
    if field is _WEEKDAY and (nth := re.fullmatch(r"(\w+)#(\d+)", item)):
        weekday = field.value(nth[1]) % 7
        if not 1 <= int(nth[2]) <= 5:
            raise ValueError(f"no month has a {field.names[weekday]} number {nth[2]}; # takes 1-5")
        return f"{weekday}#{int(nth[2])}"
    if not (found := ITEM.fullmatch(item)):
        raise ValueError(f"{item!r} is not a value, a range or a step, in the field for the {field.title}")
    if found["step"] and not int(found["step"]):
        raise ValueError(f"the step for the {field.title} must be at least 1")
    step = f"/{int(found['step'])}" if found["step"] else ""
    if found["low"] == "*":
        return f"*{step}"
    low = field.value(found["low"])
    if not found["high"]:
        return f"{low}-{field.most}{step}" if step and low < field.most else str(low)
    high = field.value(found["high"])
    if field is _YEAR and low > high:
        raise ValueError(f"the years {item} run backwards")
    # croniter would read a range such as `9-9` as the whole field.
    one_value = low == high or (field is _WEEKDAY and (low, high) == (7, 0))
    return str(low) if one_value else f"{low}-{high}{step}"


def _check_the_date_exists(expression: Expression) -> None:
    """Refuses a date such as 30 February, to name the cause.

    Other expressions that never fire are caught when the search for their first firing fails.
    """
    day, month, year = expression.day, expression.month, expression.year
    if day.isdigit() and month.isdigit() and expression.weekday == "*":
        _, days = calendar.monthrange(int(year) if year.isdigit() else 2000, int(month))
        if int(day) > days:
            name = _MONTH.names[int(month) - 1]
            when = f"{name} {year}" if year.isdigit() else name
            raise ValueError(f"{when} has no day {day}, so it can never fire")
