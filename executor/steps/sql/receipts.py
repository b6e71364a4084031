"""The table in a tenant's database that says which steps have been applied there."""

from dataclasses import dataclass
from enum import StrEnum

from executor.databases.session import RECEIPTS_TABLE, Busy, Session, SqlError
from executor.steps.context import RunContext

_COLUMNS = (
    "step varchar(128) PRIMARY KEY, tenant text NOT NULL, plan text NOT NULL, state varchar(16) NOT NULL, "
    "done bigint NOT NULL, begun smallint NOT NULL, reported_in bigint NOT NULL, fence bigint NOT NULL, "
    "changed_at timestamp NULL"
)


class State(StrEnum):
    NOT_APPLIED = "not applied"
    APPLYING = "applying"
    APPLIED = "applied"
    UNDOING = "undoing"
    # A rollback could not undo the step, but undid earlier ones. Its effect may have gone with theirs.
    LEFT = "left"


@dataclass(frozen=True)
class Receipt:
    state: State = State.NOT_APPLIED
    # While it is applying or undoing: the blocks that have taken effect. With `repeat`: the rows so far.
    done: int = 0
    # The next block has begun outside a transaction, and was not seen to end.
    begun: bool = False
    # The run of the stage that has failed because the outcome is unknown, or 0.
    reported_in: int = 0


def has_applied(session: Session, schema: str | None, key: str) -> bool:
    """Looks for an APPLIED receipt under `key`, or under `key` with any digest of the step's fields."""
    table, literal = session.table(schema, RECEIPTS_TABLE), session.syntax.literal
    applied = f"SELECT 1 FROM {table} WHERE state = {literal(State.APPLIED)} AND step"
    # Only the first query can always use the table's index.
    queries = (f"{applied} = {literal(key)}", f"{applied} LIKE {literal(key + '-%')}")
    return any(session.run([query]).rows for query in queries)


class Receipts:
    """A Task's receipts. Read and write them only while the session has the tenant's lock.

    Each write stores the worker's fencing token. A worker that finds a higher one has been replaced.
    """

    def __init__(self, session: Session, schema: str | None, context: RunContext) -> None:
        self._session, self._context, self._table = session, context, session.table(schema, RECEIPTS_TABLE)
        try:
            session.ensure_table(self._table, _COLUMNS)
        except SqlError as error:
            if error.answered and not error.transient:
                hint = "allow that, or set `receipts_schema` for the database"
                error.args = (f"the table {self._table} cannot be read or created; {hint}: {error}",)
            raise

    def read(self, key: str) -> Receipt | None:
        """Returns a step's receipt, if any. The row under the Task's own id is a fence for all its steps."""
        guard, literal = self._context.guard, self._session.syntax.literal
        query = (
            f"SELECT step, state, done, begun, reported_in, fence FROM {self._table} "
            f"WHERE step IN ({literal(key)}, {literal(guard.task.id)})"
        )
        receipt = None
        for step, state, done, begun, reported_in, fence in self._session.run([query]).rows or ():
            if fence > guard.fencing_token:
                raise Busy("the ledger's clock to pass that of an earlier worker")
            if step == key:
                receipt = Receipt(State(state), done, bool(begun), reported_in)
        return receipt

    def commit(self, key: str, receipt: Receipt) -> None:
        """Stores the receipt, and commits it with whatever else the session's transaction has done."""
        context, literal = self._context, self._session.syntax.literal
        row = {
            "step": literal(key),
            "tenant": literal(context.tenant["id"]),
            "plan": literal(f"{context.plan.name} {context.plan.version}"),
            "state": literal(receipt.state),
            "done": str(receipt.done),
            "begun": str(int(receipt.begun)),
            "reported_in": str(receipt.reported_in),
            "fence": str(context.guard.fencing_token),
            "changed_at": "CURRENT_TIMESTAMP",
        }
        self._session.commit([self._session.upsert(self._table, row)])
