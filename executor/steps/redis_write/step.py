"""The `redis_write` step: its fields, and how it reads, journals and then writes."""

import math
from base64 import b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator
from redis.exceptions import NoPermissionError

from executor.ack.footprint import join_fields
from executor.domain import limits
from executor.domain.outcomes import StepError
from executor.domain.spec import StepSpec
from executor.domain.superseding import Subject, key_subject
from executor.domain.values import Choice, PositiveDuration, Text, as_text, format_duration
from executor.ledger.nonces import nonce
from executor.steps.base import Deferred, Effect, Preview, Reading
from executor.steps.context import RestoreContext, RunContext
from executor.steps.redis_write.observe import observe
from executor.steps.redis_write.record import WHOLE, Write
from executor.steps.redis_write.restore import restore
from executor.steps.redis_write.scripts import DUMPED_ENTRIES, Clock
from executor.steps.redis_write.write import write_if_unchanged
from executor.steps.sizes import check_size
from executor.steps.targets import ConnectionName, Key, TargetStep, located
from executor.templates.find import templates_in
from executor.templates.secrets import REDACTED

# The script unpacks a write's fields onto Lua's stack, which has a limited size.
_MOST_FIELDS = 1000
# The most times that a value is read and journalled, if someone keeps changing it before the write.
_MOST_READS = 10


class Op(Choice):
    SET = "set"
    HSET = "hset"
    LPUSH = "lpush"
    SADD = "sadd"
    ZADD = "zadd"
    DELETE = "delete"


_KIND_BY_OP = {Op.SET: "string", Op.HSET: "hash", Op.LPUSH: "list", Op.SADD: "set", Op.ZADD: "zset"}
_LENGTH_COMMAND = {"hash": "HLEN", "list": "LLEN", "set": "SCARD", "zset": "ZCARD", "stream": "XLEN"}


class RedisWrite(TargetStep):
    public_fields = frozenset({"key", "field", "op", "ttl", "connection"})
    name_fields = frozenset({"key", "field", "op", "connection"})
    json_fields: ClassVar[Mapping[str, int]] = {"value": 1, "fields": 2}
    outputs_previous = True
    diff_compares = True
    commits_first = True

    key: Key
    value: Any = None
    field: Text | None = None
    fields: Annotated[dict[str, Any], Field(min_length=1, max_length=_MOST_FIELDS)] | None = None
    op: Op | None = None
    score: float | None = None
    ttl: PositiveDuration | None = None
    connection: ConnectionName | None = None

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
            form = " with `fields`" if "fields" in needed else ""
            raise ValueError(f"op {op}{form} does not take `{extra[0]}`")
        return self

    @model_validator(mode="after")
    def _fits_limits(self) -> Self:
        fields = self.fields if isinstance(self.fields, dict) else {}
        check_size("the value", limits.VALUE_BYTES, self.value, *fields.values())
        if self.op in (Op.SADD, Op.ZADD):
            check_size("the member", limits.MEMBERS_BYTES, self.value)
        check_size("the total length of the field names", limits.MEMBERS_BYTES, self.field, *fields)
        return self

    @property
    def _op(self) -> Op:
        return self.op or (Op.SET if self.field is None and self.fields is None else Op.HSET)

    @property
    def _after(self) -> dict[str, str | None]:
        """Returns the new value of each part: a field, a member, or '' for the key itself."""
        if self._op is Op.DELETE:
            return {self.field or "": None}
        if self.fields is not None:
            return {name: as_text(value) for name, value in self.fields.items()}
        value = as_text(self.value)
        if self._op in (Op.SADD, Op.ZADD):
            return {value: "1" if self.score is None else repr(self.score)}
        return {self.field or "": value}

    @property
    def _holds(self) -> str:
        if self.field is not None:
            return "hash"
        return WHOLE if self._op in (Op.SET, Op.DELETE) else _KIND_BY_OP[self._op]

    @property
    def known(self) -> bool:
        """Tells whether `text` is known already, without a worker to render it."""
        values = [self.op, self.value, self.fields]
        return not (any(isinstance(value, Deferred) for value in values) or any(templates_in(values, ())))

    @property
    def text(self) -> str:
        """Returns what the step writes, as one text."""
        if self.fields is not None:
            return join_fields({name: as_text(value) for name, value in self.fields.items()})
        return "" if self.value is None else as_text(self.value)

    def current(self) -> str | None:
        """Reads what the key now has where the step writes, in the same form as `text`."""
        with self._targets.redis(self.connection) as client:
            if self._op is Op.LPUSH:
                return None if client.lpos(self.key, self.text) is None else self.text
            return self.text_of(self._observe(client)[-1].found)

    def text_of(self, before: dict[str, bytes | None]) -> str | None:
        """Puts the parts that were read into the same form as `text`."""
        found = {name: raw.decode(errors="replace") for name, raw in before.items() if raw is not None}
        if not found:
            return None
        if self._op in (Op.SADD, Op.ZADD):
            return self.text
        return found.popitem()[1] if self.fields is None else join_fields(found)

    @classmethod
    def effect(cls, spec: StepSpec) -> Effect:
        return Effect.JOURNALLED

    @classmethod
    def locations(cls, spec: StepSpec) -> list[list[object]]:
        op, fields = as_text(spec.get("op")).lower(), spec.get("fields")
        if isinstance(fields, dict):
            return [[spec.get("key"), name] for name in fields]
        if op == Op.LPUSH:
            return []
        if op in (Op.SADD, Op.ZADD):
            return [[spec.get("key"), spec.get("value")]]
        return [[spec.get("key"), fields or spec.get("field")]]

    @classmethod
    def subjects(cls, fields: Mapping[str, Any]) -> list[Subject]:
        if isinstance(several := fields.get("fields"), dict):
            parts = list(several)
        elif as_text(fields.get("op", "")).lower() in (Op.SADD, Op.ZADD):
            parts = [fields.get("value")]
        else:
            parts = [fields.get("field")]
        connection, key = fields.get("connection"), as_text(fields.get("key"))
        return [key_subject(connection, key, None if part is None else as_text(part)) for part in parts]

    @classmethod
    def restore(cls, undo: RestoreContext) -> list[str]:
        return list(restore(undo))

    def preview(self) -> list[Preview]:
        key = located(self.key, self.connection)
        if self._op is Op.LPUSH:
            return [Preview(f"{key} (push)", as_text(self.value))]
        reader = {"hash": "HGET", "set": "SISMEMBER", "zset": "ZSCORE"}.get(self._holds)
        ttl = "" if self.ttl is None else f" (ttl {format_duration(self.ttl)})"
        # A member's name is the step's value, so a sensitive step must hide it.
        hidden = self.sensitive and self._op in (Op.SADD, Op.ZADD)
        previews = []
        for name, new in self._after.items():
            if reader:
                target, command = f"{key}[{REDACTED if hidden else name}]", [reader, self.key, name]
            else:
                target, command = key, ["GET", self.key]
            reading = Reading(self.connection, tuple(command))
            previews.append(Preview(target + ttl, new, reading, timed=bool(ttl)))
        return previews

    def run(self, context: RunContext) -> dict[str, Any]:
        write = self.apply(context)
        # This check must follow the read, because a key is listed as secret just before a secret is written.
        if self.id and self._targets.has_held_secret(self.subjects(dict(self))):
            context.redactor.mark_sensitive(self.id)
        return {"previous": self._previous(write) if self.id or self.sensitive else None}

    def apply(self, context: RunContext, check: Callable[[Write, Write], None] | None = None) -> Write:
        """Reads the old value, journals it, and writes. Returns the journalled record.

        Before each try, `check` is called with what was just read and with that record. It may raise to
        refuse the write.
        """
        guard, tries = context.guard, context.guard.earlier_tries()
        for _ in range(_MOST_READS):
            with self._targets.redis(self.connection) as client:
                clock, seen = self._observe(client, f"{context.idempotency_key}:{self.key}")
            write = seen.with_original_values(tries, clock.read)
            if check:
                check(seen, write)
            guard.journal(vars(write))
            result = write_if_unchanged(
                self._targets, context, seen, clock, self._command(), self._ttl_millis
            )
            if result.written:
                return write
            # Nothing was written, so an undo must not put back what was read.
            guard.journal({}, amend=True)
            if result.denied_command:
                raise StepError(
                    f"the Redis user may not run {result.denied_command}, which is needed to write "
                    f"{self.key} and to undo that; nothing was written",
                    code="NOT_PERMITTED",
                )
        message = f"{self.key} was not written: someone else changed it after each of {_MOST_READS} reads"
        raise StepError(message, transient=True, code="CONTENDED")

    @property
    def _ttl_millis(self) -> int:
        return math.ceil((self.ttl or 0) * 1000)

    def _observe(self, client: Any, mark: str = "") -> tuple[Clock, Write]:
        """Returns the server's time, and a record of the write with the values that it would replace now."""
        fields = list(self._after) if self._holds == "hash" else []
        observed = observe(self._targets.pipelines[self.connection], self.key, self._holds, fields)
        now, kind = observed.clock.read, observed.kind
        expected = "hash" if self.field is not None else _KIND_BY_OP.get(self._op, kind)
        if kind not in ("none", expected):
            raise StepError(
                f"{self.key} holds a {kind}, and op {self._op} needs a {expected}", code="WRONG_TYPE"
            )
        if observed.too_large:
            raise self._too_large()
        before = dict(zip(self._after, observed.values or self._read(client, kind), strict=True))
        if sum(len(value or b"") for value in before.values()) > limits.VALUE_BYTES:
            raise self._too_large()
        return observed.clock, Write(
            key=self.key,
            holds=self._holds,
            mark=mark,
            kind=kind,
            expiry=observed.expiry,
            before={name: None if raw is None else b64encode(raw).decode() for name, raw in before.items()},
            after=self._after,
            lapses_at=now + self._ttl_millis if self.ttl else None,
            connection=self.connection,
            field_expiries=observed.field_expiries,
            receipt=f"wrote:{nonce()}",
            equal_items=self._equal_items(client),
        )

    def _equal_items(self, client: Any) -> int:
        """Counts the items that equal the pushed one.

        That scans the whole list, so it is done only on a named connection, where lost writes are looked for.
        """
        if self._op is Op.LPUSH and self.connection:
            # If LPOS is denied, write.lua reports that with a better message.
            with suppress(NoPermissionError):
                return len(client.lpos(self.key, self.text, count=0))
        return 0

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
        if (
            kind in _LENGTH_COMMAND
            and client.execute_command(_LENGTH_COMMAND[kind], self.key) > DUMPED_ENTRIES
        ):
            raise self._too_large()
        return [client.get(self.key) if kind == "string" else client.dump(self.key)]

    def _too_large(self) -> StepError:
        limit = f"{limits.VALUE_BYTES // limits.MIB} MiB or {DUMPED_ENTRIES:,} entries"
        message = f"{self.key} is too large to be saved for a rollback; the limit is {limit}"
        return StepError(message, code="TOO_LARGE")

    def _previous(self, write: Write) -> object:
        before = write.found
        texts = {name: None if raw is None else raw.decode(errors="replace") for name, raw in before.items()}
        if self.fields is not None:
            return texts
        (text,) = texts.values()
        if self._op is Op.SADD:
            return text is not None
        if self._op is Op.ZADD:
            return text and float(text)
        return text if write.kind == "string" or self.field is not None else None

    def _command(self) -> list[str]:
        if self._op is Op.DELETE:
            return ["UNLINK"] if self.field is None else ["HDEL", self.field]
        if self._op is Op.HSET:
            return ["HSET", *(str(part) for pair in self._after.items() for part in pair)]
        return [self._op.upper(), *([repr(self.score)] if self._op is Op.ZADD else []), as_text(self.value)]
