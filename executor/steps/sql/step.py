"""The fields of an `sql` step, and what the rest of Executor may ask about it."""

import random
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import BeforeValidator, Field, field_validator, model_validator

from executor.broker.calls import Recall
from executor.databases.checks import fault_in_query, fault_in_transaction, fault_with_done_when
from executor.databases.script import Script, parse
from executor.databases.session import Busy, Result, SqlError
from executor.databases.syntax import SYNTAX
from executor.domain import limits
from executor.domain.cells import boolean_in
from executor.domain.expectation import Expectation, mismatches
from executor.domain.model import Flaw, invalid_fields
from executor.domain.outcomes import Fault, StepError, Wait
from executor.domain.spec import StepSpec
from executor.domain.storable import storable
from executor.domain.superseding import Subject, other_subject
from executor.domain.values import Duration, Name, PositiveDuration, Text, as_list, as_text, snake_keys
from executor.settings.databases import Dialect
from executor.steps.base import Deferred, Effect, Preview, needless_undo
from executor.steps.context import Journal, RunContext
from executor.steps.context.once_key import key_of_step
from executor.steps.sql.change import Change, Output
from executor.steps.sql.receipts import Receipt
from executor.steps.sql.tenant_database import TenantDatabase
from executor.steps.targets import Targets, TargetStep, known, unknown
from executor.templates.quoting import Quoting

T = TypeVar("T")

_SCRIPTS = ("sql", "undo", "done_when")
_DESCRIBED_LENGTH = 60
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.1, 3
_LEADING_COMMENTS = re.compile(r"(?:\s+|\{% raw %\}|--[^\n]*|/\*.*?\*/|BEGIN;)*+", re.DOTALL | re.IGNORECASE)


class Sql(TargetStep):
    quoting: ClassVar[Mapping[str, Quoting]] = dict.fromkeys(_SCRIPTS, Quoting.SQL)
    name_fields = public_fields = target_fields = frozenset({"database", "dbname", "schema", "search_path"})
    setting_fields: ClassVar[Mapping[str, str]] = {"database": "database"}
    file_fields: ClassVar[Mapping[str, str]] = {"file": "sql", "undo_file": "undo"}
    can_recall = needs_completed_stage = leaves_receipt = True
    while_unseen = "the database to answer, so that {} can be settled"

    database: Annotated[Name, known("database")]
    dbname: Name | None = None
    schema_name: Name | None = Field(default=None, alias="schema")
    search_path: Annotated[list[Name], BeforeValidator(as_list, json_schema_input_type=Name | list[Name])] = (
        Field(default_factory=list)
    )
    sql: Text | None = None
    undo_sql: Text | None = Field(default=None, alias="undo")
    file: Text | None = None
    undo_file: Text | None = None
    transaction: bool = True
    done_when: Text | None = None
    lock_timeout: PositiveDuration | None = None
    repeat: bool = False
    pause: Duration = 0
    read_only: bool = False
    expect: Expectation = Field(default_factory=dict)

    @field_validator("file", "undo_file")
    @classmethod
    def _copied_at_submit(cls, file: object) -> None:
        if file is not None:
            raise ValueError("only a local caller may name a file; give the statements themselves")

    @field_validator("dbname", "schema_name", mode="before")
    @classmethod
    def _not_null(cls, name: object) -> object:
        """A forgotten value would send every tenant's statements to one place."""
        if name is None:
            raise ValueError("is empty; give it a value, or leave it out")
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if flaws := [*self._conflicts(), *self._faults_in_scripts()]:
            raise invalid_fields(flaws)
        return self

    def _conflicts(self) -> Iterator[Flaw]:
        if self.sql is None:
            yield (), "give `sql` or `file`"
        if self.read_only is True:
            changing = {"undo": self.undo_sql, "done_when": self.done_when, "repeat": self.repeat}
            yield from (
                ((name,), "does not go with `read_only`") for name, given in changing.items() if given
            )
        if self.pause and self.repeat is False:
            yield ("pause",), "goes with `repeat`"
        if self.transaction is False and (self.repeat is True or self.read_only is True):
            yield ("transaction",), "`repeat` and `read_only` need a transaction"
        if self.expect and (self.repeat is True or self.transaction is False):
            yield ("expect",), "needs a single transaction; check the result in a step with `read_only`"

    def _faults_in_scripts(self) -> Iterator[Flaw]:
        if (dialect := self._dialect) is None:
            return
        if dialect is Dialect.MYSQL and (self.search_path or (self.schema_name and self.dbname)):
            yield (), "MySQL has no schemas within a database; give either `dbname` or `schema`, and no more"
        for name, schemas in {"schema": [self.schema_name], "search_path": as_list(self.search_path)}.items():
            try:
                [SYNTAX[dialect].name(schema) for schema in schemas if isinstance(schema, str)]
            except ValueError as error:
                yield (name,), str(error)
        for name, text in zip(_SCRIPTS, (self.sql, self.undo_sql, self.done_when), strict=True):
            try:
                if isinstance(text, str) and (fault := self._fault_in(name, parse(text, dialect))):
                    yield (name,), fault
            except ValueError as error:
                yield (name,), str(error)

    def _fault_in(self, field: str, script: Script) -> str | None:
        if field == "done_when" or self.read_only is True:
            return fault_in_query(script)
        if self.transaction is True and not script.commits_by_itself:
            return fault_in_transaction(script)
        if field == "sql" and script.commits_by_itself and (self.repeat is True or self.expect):
            return "MySQL commits this by itself, and `repeat` and `expect` need a transaction"
        return fault_with_done_when(script) if self.done_when else None

    @property
    def _dialect(self) -> Dialect | None:
        unknown_here = self._targets is None or isinstance(self.database, Deferred)
        return None if unknown_here else self._targets.dialect_of(self.database)

    @classmethod
    def effect(cls, spec: StepSpec) -> Effect:
        if boolean_in(as_text(spec.get("read_only", False))):
            return Effect.NONE
        return Effect.LASTING if spec.get("undo") is None else Effect.REVERSIBLE

    @classmethod
    def is_check(cls, spec: StepSpec) -> bool:
        return cls.effect(spec) is Effect.NONE and bool(spec.get("expect"))

    @classmethod
    def flaw_in_rollback(cls, spec: StepSpec) -> Flaw | None:
        return needless_undo(spec)

    @classmethod
    def has_undo(cls, spec: StepSpec) -> bool:
        """Even without an `undo`, the receipt tells whether anything remains, and shuts out late workers."""
        return cls.effect(spec) is not Effect.NONE

    @classmethod
    def describe(cls, spec: StepSpec) -> str:
        text = as_text(spec.get("sql") or "")
        skipped = _LEADING_COMMENTS.match(text)
        start = " ".join(text[skipped.end() if skipped else 0 :][:1000].split()).removesuffix("{% endraw %}")
        if spec.get("sensitive") or not start:
            return "sql"
        return start[:_DESCRIBED_LENGTH].rstrip("; ") + "…" * (len(start) > _DESCRIBED_LENGTH)

    @classmethod
    def subjects(cls, fields: Mapping[str, Any]) -> list[Subject]:
        return [
            other_subject("database", as_text([fields.get(key) for key in ("database", "dbname", "schema")]))
        ]

    def preview(self) -> list[Preview]:
        where = "/".join(filter(None, (self.database, self.dbname, self.schema_name)))
        for dialect in [self._dialect] if self._dialect else Dialect:
            with suppress(ValueError):
                return [Preview(where, str(parse(str(self.sql), dialect)))]
        return [Preview(f"would fail: the statements for {where} cannot be read", None)]

    def run(self, context: RunContext) -> Output | Wait:
        try:
            return self._guarded(context, self._query if self.read_only else self._apply)
        except StepError as error:
            fault = (
                error
                if isinstance(error, Fault)
                else Fault(str(error), code=error.code, transient=error.transient)
            )
            fault.untried = not context.state.get("acted")
            raise fault from None

    def is_applied(self, context: RunContext, position: tuple[int, int]) -> bool:
        database = _database(self._targets, context, self.database, self.dbname, self.schema_name)
        return database.has_applied(key_of_step(context.guard.task, position))

    def undo(self, context: RunContext, journal: Journal) -> Wait | None:
        remark = None if self.read_only else self._guarded(context, lambda on: self._change(on).undo(journal))
        if isinstance(remark, str):
            named = self.describe(snake_keys(context.spec))
            context.leave(f"{named} ({remark})" if remark else named)
        return remark if isinstance(remark, Wait) else None

    @classmethod
    def recall(cls, fields: Mapping[str, Any], context: RunContext, resources: Targets) -> Recall:
        """Ends the Task's sessions, and stores a fence that keeps its earlier workers from opening more."""
        dbname, schema = (
            as_text(fields[key]) if fields.get(key) is not None else None for key in ("dbname", "schema")
        )
        try:
            database = _database(resources, context, as_text(fields["database"]), dbname, schema)
            database.take_over(context.guard.task.id, lambda locked: locked.commit(Receipt()))
        except Busy:
            return Recall.RUNNING
        except StepError as error:
            # Nothing can have run in a database that does not exist.
            return Recall.STOPPED if error.code == "3D000" else Recall.UNSEEN
        return Recall.STOPPED

    def _guarded(self, context: RunContext, work: Callable[[TenantDatabase], T]) -> T | Wait:
        database = _database(self._targets, context, self.database, self.dbname, self.schema_name)
        database = replace(database, search_path=self.search_path, lock_timeout=self.lock_timeout or 2)
        try:
            result = work(database)
        except Busy as busy:
            wait = min(context.state.get("wait", _FIRST_WAIT_SECONDS) * 1.5, _LONGEST_WAIT_SECONDS)
            context.state["wait"] = wait
            return Wait(wait * random.uniform(0.5, 1), str(busy))
        except SqlError as error:
            context.log(f"ERROR {error.code}: {error}\n")
            # If Executor has cancelled the statement, its reason for that is the error.
            database.check()
            if error.code == "08001":
                error.args = (f"the database {self.database}: {error}",)
            raise
        context.state.pop("wait", None)
        return result

    def _query(self, database: TenantDatabase) -> Output:
        script = self._script(self.sql)
        with database.reading(script) as session:
            result = database.run(session, script.body, limits.OUTPUT_BYTES if self._reads_output else 0)
        return self._output_of(result) if self._reads_output else {}

    def _apply(self, database: TenantDatabase) -> Output | Wait:
        return self._change(database).apply()

    def _change(self, database: TenantDatabase) -> Change:
        return Change(
            database,
            self._script(self.sql),
            None if self.undo_sql is None else self._script(self.undo_sql),
            None if self.done_when is None else self._script(self.done_when),
            self.transaction,
            self.repeat,
            self.pause,
            strict_locks=self.lock_timeout is not None,
            output_of=self._output_of if self._reads_output else None,
        )

    def _script(self, text: str | None) -> Script:
        return parse(str(text), self._targets.databases[self.database].dialect)

    @property
    def _reads_output(self) -> bool:
        return bool(self.id or self.expect)

    def _output_of(self, result: Result) -> Output:
        try:
            output = storable({"rows": result.maps(), "rowcount": result.rowcount}, "output")
            wrong = mismatches(self.expect, output)
        except ValueError as error:
            raise Fault(str(error), code="BAD_OUTPUT") from None
        if wrong:
            raise Fault("; ".join(wrong), code="MISMATCH")
        return output


def _database(
    targets: Targets, context: RunContext, name: str, dbname: str | None, schema: str | None
) -> TenantDatabase:
    if (settings := targets.databases.get(name)) is None:
        raise unknown("database", name, targets.databases)
    dbname, schema = settings.locate(dbname, schema)
    return TenantDatabase(targets.pool(), targets.namespace, settings, context, dbname, schema)
