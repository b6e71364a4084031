"""The writes. A value that is not text is written as JSON. `ttl` is in seconds, and is for the whole key."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from executor.ack.footprint import join_fields
from executor.arguments import check_seconds
from executor.domain.values import as_text

# MULTI would set the expiry even if the write failed.
_WITH_TTL = "redis.call(ARGV[2], KEYS[1], unpack(ARGV, 3)) return redis.call('PEXPIRE', KEYS[1], ARGV[1])"


@dataclass(frozen=True)
class Write(ABC):
    key: str
    _: KW_ONLY
    ttl: float | None = None

    @abstractmethod
    def _command(self) -> list[str]:
        """Without the key."""

    @property
    def _text(self) -> str:
        """What the footprint is read from."""
        return self._command()[-1]

    def _send(self, redis: Any) -> None:
        name, *arguments = self._command()
        if self.ttl is None:
            redis.execute_command(name, self.key, *arguments)
        else:
            redis.eval(_WITH_TTL, 1, self.key, math.ceil(self.ttl * 1000), name, *arguments)

    def __post_init__(self) -> None:
        if self.ttl is not None:
            check_seconds("ttl", self.ttl)


@dataclass(frozen=True)
class Set(Write):
    value: object

    def _command(self) -> list[str]:
        return ["SET", as_text(self.value)]


@dataclass(frozen=True)
class HSet(Write):
    """`HSet(key, field, value)`, or `HSet(key, fields={...})` to set several at once."""

    field: str | None = None
    value: object = None
    fields: Mapping[str, object] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        one = [self.field is not None, self.value is not None]
        if any(one) if self.fields else not all(one):
            raise ValueError("give `field` and `value`, or else `fields`")

    @property
    def _texts(self) -> dict[str, str]:
        return {name: as_text(it) for name, it in (self.fields or {str(self.field): self.value}).items()}

    @property
    def _text(self) -> str:
        return join_fields(self._texts) if self.fields else as_text(self.value)

    def _command(self) -> list[str]:
        return ["HSET", *(part for pair in self._texts.items() for part in pair)]


@dataclass(frozen=True)
class LPush(Write):
    value: object

    def _command(self) -> list[str]:
        return ["LPUSH", as_text(self.value)]


@dataclass(frozen=True)
class SAdd(Write):
    value: object

    def _command(self) -> list[str]:
        return ["SADD", as_text(self.value)]


@dataclass(frozen=True)
class ZAdd(Write):
    value: object
    score: float

    def _command(self) -> list[str]:
        return ["ZADD", repr(float(self.score)), as_text(self.value)]
