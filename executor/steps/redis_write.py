"""`redis_write`: change a key, a hash's fields, a list, a set or a sorted set, journalling what was there."""

import math
from base64 import b64encode
from importlib.resources import files
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from executor.application.step import Step, StepContext, StepError
from executor.domain import limits
from executor.domain.values import Choice, PositiveDuration, Text, as_text
from executor.steps.targets import TargetStep

_WRITE = (files(__package__) / "redis_write.lua").read_text("utf-8")
# The script unpacks them onto Lua's stack, which is bounded.
_FIELDS = 1000
# Less than the client waits for a reply, so that a write which it has given up on cannot land later.
_ARRIVAL_SECONDS = 2.5
# Redis does nothing else while it dumps a collection for the journal.
_DUMPED_ENTRIES = 50_000


class Op(Choice):
    SET = "set"
    HSET = "hset"
    LPUSH = "lpush"
    SADD = "sadd"
    ZADD = "zadd"
    DELETE = "delete"


_KIND = {Op.SET: "string", Op.HSET: "hash", Op.LPUSH: "list", Op.SADD: "set", Op.ZADD: "zset"}
_LENGTH = {"hash": "HLEN", "list": "LLEN", "set": "SCARD", "zset": "ZCARD", "stream": "XLEN"}


class RedisWrite(TargetStep):
    reserved_keys = Step.reserved_keys | {"connection"}

    key: Annotated[Text, Field(min_length=1)]
    value: Any = None
    field: Text | None = None
    fields: Annotated[dict[str, Any], Field(min_length=1, max_length=_FIELDS)] | None = None
    op: Op | None = None
    score: float | None = None
    ttl: PositiveDuration | None = None

    @field_validator("key")
    @classmethod
    def _not_our_own(cls, key: object, info: ValidationInfo) -> object:
        if info.context and isinstance(key, str) and key.startswith(info.context.reserved_prefixes):
            raise ValueError(f"{key!r} is among Executor's own keys")
        return key

    @model_validator(mode="after")
    def _fits_op(self) -> Self:
        if not isinstance(op := self._op, Op):
            return self
        given = {
            name for name in ("value", "field", "fields", "score", "ttl") if getattr(self, name) is not None
        }
        needed = {
            Op.HSET: {"fields"} if "fields" in given else {"field", "value"},
            Op.ZADD: {"value", "score"},
            Op.DELETE: set(),
        }.get(op, {"value"})
        if missing := sorted(needed - given):
            raise ValueError(f"op {op} needs `{missing[0]}`")
        if extra := sorted(given - needed - {"field" if op is Op.DELETE else "ttl"}):
            raise ValueError(f"op {op}{' with `fields`' * ('fields' in needed)} does not take `{extra[0]}`")
        return self

    @property
    def _op(self) -> Op:
        return self.op or (Op.SET if self.field is None and self.fields is None else Op.HSET)

    @property
    def _after(self) -> dict[str, str | None]:
        """What is touched (a field, a member, or '' for the key itself), and what it will be."""
        if self._op is Op.DELETE:
            return {self.field or "": None}
        if self.fields is not None:
            return {name: as_text(value) for name, value in self.fields.items()}
        value = as_text(self.value)
        if self._op in (Op.SADD, Op.ZADD):
            return {value: "1" if self.score is None else repr(self.score)}
        return {self.field or "": value}

    def run(self, context: StepContext) -> dict[str, Any]:
        # `state` outlives a crash, so a repeat does not take its own write for the previous value.
        if "previous" not in context.state:
            with self._targets.redis() as client:
                kind, expires_at, before = self._observe(client)
            context.state["previous"] = self._previous(kind, before) if self.id else None
            context.guard.save(
                {
                    "op": "hdel" if self._op is Op.DELETE and self.field is not None else self._op,
                    "key": self.key,
                    "kind": kind,
                    "expires_at": expires_at,
                    "before": {name: value and b64encode(value).decode() for name, value in before.items()},
                    "after": self._after,
                    "ttl": self.ttl,
                }
            )
        self._write(context)
        return {"previous": context.state["previous"]}

    def _write(self, context: StepContext) -> None:
        pushed = f"{self._targets.namespace}:plan:{context.plan.id}:pushed"
        ttl = math.ceil((self.ttl or 0) * 1000)
        with self._targets.redis() as client:
            seconds, micros = client.time()
            deadline = seconds + micros / 1e6 + min(context.guard.lease_left(), _ARRIVAL_SECONDS)
            if client.eval(
                _WRITE, 2, self.key, pushed, deadline, context.idempotency_key, ttl, *self._command()
            ):
                return
        context.guard.lease_left()
        raise StepError("Redis: the write arrived too late", transient=True, code="REDIS_UNAVAILABLE")

    def _observe(self, client: Any) -> tuple[str, int | None, dict[str, bytes | None]]:
        """The key's type, its expiry as a deadline, and the values that the write will replace."""
        with client.pipeline() as pipe:
            kind, left, (seconds, micros) = pipe.type(self.key).pttl(self.key).time().execute()
        kind = kind.decode()
        expected = "hash" if self.field is not None else _KIND.get(self._op, kind)
        if kind not in ("none", expected):
            raise StepError(
                f"{self.key} holds a {kind}, and op {self._op} needs a {expected}", code="WRONG_TYPE"
            )
        before = dict(zip(self._after, self._read(client, kind), strict=True))
        if sum(len(value or b"") for value in before.values()) > limits.VALUE_BYTES:
            raise self._too_large(f"{limits.VALUE_BYTES // limits.MIB} MiB")
        return kind, seconds * 1000 + micros // 1000 + left if left >= 0 else None, before

    def _read(self, client: Any, kind: str) -> list[bytes | None]:
        names = list(self._after)
        if kind == "none" or self._op is Op.LPUSH:
            return [None] * len(names)
        if self._op is Op.HSET or self.field is not None:
            return list(client.hmget(self.key, names))
        if self._op is Op.SADD:
            return [b"1" if client.sismember(self.key, names[0]) else None]
        if self._op is Op.ZADD:
            score = client.zscore(self.key, names[0])
            return [None if score is None else repr(score).encode()]
        if kind in _LENGTH and client.execute_command(_LENGTH[kind], self.key) > _DUMPED_ENTRIES:
            raise self._too_large(f"{_DUMPED_ENTRIES:,} entries")
        return [client.get(self.key) if kind == "string" else client.dump(self.key)]

    def _too_large(self, limit: str) -> StepError:
        return StepError(f"{self.key} holds more than the {limit} that can be journalled", code="TOO_LARGE")

    def _previous(self, kind: str, before: dict[str, bytes | None]) -> object:
        texts = {name: None if raw is None else raw.decode(errors="replace") for name, raw in before.items()}
        if self.fields is not None:
            return texts
        (text,) = texts.values()
        if self._op is Op.SADD:
            return text is not None
        if self._op is Op.ZADD:
            return text and float(text)
        return text if kind == "string" or self.field is not None else None

    def _command(self) -> list[str]:
        if self._op is Op.DELETE:
            return ["UNLINK"] if self.field is None else ["HDEL", self.field]
        if self._op is Op.HSET:
            return ["HSET", *(str(part) for pair in self._after.items() for part in pair)]
        return [self._op.upper(), *([repr(self.score)] if self._op is Op.ZADD else []), as_text(self.value)]
