"""The writes that `acknowledge` can make.

A value that is not text is written as JSON. `ttl` is in seconds, and applies to the whole key.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from redis import WatchError
from redis.client import NEVER_DECODE

from executor.ack.footprint import Footprint, check_change, join_fields
from executor.domain.values import as_text
from executor.net.arguments import check_seconds

# Makes the write and returns nothing, if each value that it would replace is as expected. Otherwise it writes
# nothing, and returns those values, each as '=VALUE', or as '' if it does not exist.
# ARGV has the TTL in ms or 0, the number of reads, three items for each read (command, name, expected
# answer), and then the write's command.
_COMPARE_AND_WRITE = """
local found, differs, write = {}, false, 3 + 3 * ARGV[2]
for at = 3, write - 1, 3 do
  local value
  if ARGV[at] ~= 'GET' then
    value = redis.call(ARGV[at], KEYS[1], ARGV[at + 1])
  elseif redis.call('TYPE', KEYS[1]).ok == 'string' then
    value = redis.call('GET', KEYS[1])
  end
  found[#found + 1] = value and '=' .. value or ''
  differs = differs or found[#found] ~= ARGV[at + 2]
end
if differs then return found end
redis.call(ARGV[write], KEYS[1], unpack(ARGV, write + 1))
if ARGV[1] ~= '0' then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return {}
"""
_COMPARISONS = 10


@dataclass(frozen=True)
class Write(ABC):
    """The base of all writes. Its underscored members are hidden from users, but `rounds.py` calls them."""

    key: str
    _: KW_ONLY
    ttl: float | None = None

    @abstractmethod
    def _command(self) -> list[str]:
        """Returns the Redis command and its arguments, without the key."""

    @property
    def _text(self) -> str:
        """Returns the text that the footprint is read from."""
        return self._command()[-1]

    @property
    def _reads(self) -> list[tuple[str, str]]:
        """Returns a command and a name to read each value that is replaced. LPush and SAdd replace none."""
        return []

    def _adds_item(self, redis: Any) -> bool:
        """Tells whether the write adds a new item to a collection that exists.

        There is then no one old value to compare with. Only a client knows which of the items it has.
        """
        return False

    def _check(self, footprint: Footprint, found: Mapping[str, str]) -> None:
        """Raises ValueError if a stale client would pass. `found` has the `_reads` that exist, by name."""
        check_change(footprint, next(iter(found.values())), self._text)

    def _send(self, redis: Any, footprint: Footprint) -> None:
        reads, ttl = self._reads, math.ceil((self.ttl or 0) * 1000)
        answers = [b""] * len(reads)
        for _ in range(_COMPARISONS):
            expected = [part for read, answer in zip(reads, answers, strict=True) for part in (*read, answer)]
            arguments = [self.key, ttl, len(reads), *expected, *self._command()]
            # The old value may not be text.
            answers = redis.execute_command("EVAL", _COMPARE_AND_WRITE, 1, *arguments, **{NEVER_DECODE: True})
            if not answers:
                return
            pairs = zip(reads, answers, strict=True)
            if found := {name: answer[1:].decode(errors="replace") for (_, name), answer in pairs if answer}:
                self._check(footprint, found)
        raise WatchError(f"someone else keeps changing {self.key}")

    def __post_init__(self) -> None:
        if self.ttl is not None:
            check_seconds("ttl", self.ttl)


@dataclass(frozen=True)
class Set(Write):
    value: object

    def _command(self) -> list[str]:
        return ["SET", as_text(self.value)]

    @property
    def _reads(self) -> list[tuple[str, str]]:
        return [("GET", "")]


@dataclass(frozen=True)
class HSet(Write):
    """Sets one field, as `HSet(key, field, value)`, or several at once, as `HSet(key, fields={...})`."""

    field: str | None = None
    value: object = None
    fields: Mapping[str, object] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [self.field is not None, self.value is not None]
        valid = not any(given) if self.fields else all(given)
        if not valid:
            raise ValueError("give `field` and `value`, or else `fields`")

    @property
    def _texts(self) -> dict[str, str]:
        return {
            name: as_text(value) for name, value in (self.fields or {str(self.field): self.value}).items()
        }

    @property
    def _text(self) -> str:
        return join_fields(self._texts) if self.fields else as_text(self.value)

    def _command(self) -> list[str]:
        return ["HSET", *(part for pair in self._texts.items() for part in pair)]

    @property
    def _reads(self) -> list[tuple[str, str]]:
        return [("HGET", name) for name in self._texts]

    def _check(self, footprint: Footprint, found: Mapping[str, str]) -> None:
        check_change(footprint, join_fields(found) if self.fields else found[str(self.field)], self._text)


@dataclass(frozen=True)
class LPush(Write):
    value: object

    def _command(self) -> list[str]:
        return ["LPUSH", as_text(self.value)]

    def _adds_item(self, redis: Any) -> bool:
        return bool(redis.exists(self.key)) and redis.lpos(self.key, self._text) is None


@dataclass(frozen=True)
class SAdd(Write):
    value: object

    def _command(self) -> list[str]:
        return ["SADD", as_text(self.value)]

    def _adds_item(self, redis: Any) -> bool:
        return bool(redis.exists(self.key)) and not redis.sismember(self.key, self._text)


@dataclass(frozen=True)
class ZAdd(Write):
    value: object
    score: float

    def _command(self) -> list[str]:
        return ["ZADD", repr(float(self.score)), as_text(self.value)]

    @property
    def _reads(self) -> list[tuple[str, str]]:
        return [("ZSCORE", self._text)]

    def _adds_item(self, redis: Any) -> bool:
        return bool(redis.exists(self.key)) and redis.zscore(self.key, self._text) is None

    def _check(self, footprint: Footprint, found: Mapping[str, str]) -> None:
        check_change(footprint, self._text, self._text, rescored=float(found[self._text]) != self.score)
