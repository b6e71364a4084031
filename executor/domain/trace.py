"""W3C Trace Context: the two headers that carry a trace from one service to the next."""

import re
from dataclasses import dataclass
from typing import Self

_PARENT = re.compile(
    r"(?P<version>(?!ff)[0-9a-f]{2})-(?P<rest>(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})"
    r"(?P<more>-.*)?"
)
# A value is printable ASCII, without `,` and `=`.
_MEMBER = re.compile(r"(?P<key>[a-z0-9][a-z0-9_*/@-]{0,255})=[ -+\--<>-~]{1,256}")
_MEMBERS = 32
# The specification asks that at least this much is passed on. More could exceed a target's limit on headers,
# and fail its requests.
_STATE_LENGTH = 512
_LONG_MEMBER = 128


@dataclass(frozen=True)
class Trace:
    parent: str
    state: str | None = None

    @classmethod
    def read(cls, parent: object, state: object) -> Self | None:
        """Parses the headers. Returns None without a valid `traceparent`, and drops malformed state."""
        found = _PARENT.fullmatch(parent.strip()) if isinstance(parent, str) else None
        # Only a later version may have more fields.
        if not found or (found["version"] == "00" and found["more"]):
            return None
        return cls(f"00-{found['rest']}", _valid_state(state) if isinstance(state, str) else None)

    @property
    def id(self) -> str:
        return self.parent.split("-")[1]

    @property
    def headers(self) -> dict[str, str]:
        return {"traceparent": self.parent, **({"tracestate": self.state} if self.state else {})}


def _valid_state(text: str) -> str | None:
    by_key: dict[str, str] = {}
    for member in text.split(","):
        if found := _MEMBER.fullmatch(member.strip(" \t")):
            by_key.setdefault(found["key"], found[0])
    members = list(by_key.values())[:_MEMBERS]
    while len(",".join(members)) > _STATE_LENGTH:
        # Long members are dropped first, and then the oldest, which are at the end.
        long_members = [member for member in members if len(member) > _LONG_MEMBER]
        members.remove((long_members or members)[-1])
    return ",".join(members) or None
