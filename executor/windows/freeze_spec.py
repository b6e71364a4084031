"""What a person says to add a freeze, and the checks of it."""

import unicodedata
from contextlib import suppress
from datetime import date, time
from secrets import token_hex
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from executor.domain import limits
from executor.domain.errors import BadInput
from executor.domain.events import Millis
from executor.domain.freeze import Freeze, atoms_of
from executor.domain.model import DeferredModel
from executor.domain.schedule.cron import zone_name
from executor.domain.schedule.spec import check_date, instant
from executor.domain.spec import Reason
from executor.domain.values import Name, Text, as_list, parse_duration
from executor.domain.view import clock, moment


def _pattern(written: str) -> str:
    """Normalises the pattern as a tenant's id is normalised, or it would never match one."""
    pattern = unicodedata.normalize("NFC", written.strip())
    if "," in pattern:
        raise ValueError(f"{pattern!r} has a comma; give the patterns one by one, and match a comma with `?`")
    if not all(atom.isascii() for atom in atoms_of(pattern) if len(atom) > 1):
        raise ValueError(f"{pattern!r} has a set in brackets with a character that is not ASCII; use `?`")
    return pattern


def _time_as_text(value: object) -> object:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:f}s"
    return value.isoformat() if isinstance(value, date) else value


When = Annotated[str, BeforeValidator(_time_as_text, json_schema_input_type=str | float)]
Trimmed = Annotated[Name, AfterValidator(str.strip)]
Patterns = Annotated[
    list[Annotated[Name, AfterValidator(_pattern)]],
    BeforeValidator(as_list, json_schema_input_type=str | list[str]),
    Field(min_length=1, max_length=limits.FREEZE_PATTERNS),
]


class FreezeSpec(DeferredModel):
    """A freeze to add. `from` and `until` are dates, times in ISO 8601, or durations from now."""

    name: Trimmed
    reason: Reason
    from_: When | None = Field(default=None, alias="from")
    until: When | None = None
    # The zone of a time that has no offset.
    timezone: Annotated[Text, AfterValidator(zone_name)] = "UTC"
    tenants: Patterns | None = None
    scope: Trimmed | None = None

    def freeze(self, by: str, now: Millis) -> Freeze:
        """Raises BadInput for a time that cannot be read, and for a freeze that would never be in force."""
        starts = now if self.from_ is None else max(now, self._time("from", self.from_, now, time.min))
        ends = None if self.until is None else self._time("until", self.until, now, time.max)
        if ends is not None and ends <= starts:
            raise BadInput(
                f"The freeze would end at {clock(moment(ends))}, "
                f"which is not after its start at {clock(moment(starts))}."
            )
        patterns = tuple(dict.fromkeys(self.tenants or ()))
        return Freeze(token_hex(8), self.name, self.reason, by, now, starts, ends, patterns, self.scope)

    def _time(self, key: str, written: str, now: Millis, time_of_day: time) -> Millis:
        # A duration needs its unit, because someone who types 7 does not mean seconds.
        if written.strip()[-1:].isalpha():
            with suppress(ValueError):
                return now + round(parse_duration(written) * 1000)
        try:
            return instant(check_date(written.upper()), self.timezone, time_of_day)
        except ValueError:
            raise BadInput(
                f"{key}: {written!r:.100} is not a time; give 2027-03-01, 2027-03-01 09:30, "
                "2027-03-01T08:30:00Z, or a duration of up to a year, such as 2h or 7d"
            ) from None
