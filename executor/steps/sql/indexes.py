"""PostgreSQL's concurrent index statements. An interrupted one leaves an invalid index behind."""

from executor.databases.session import Session, SqlError
from executor.databases.statement import Index


def is_as_wanted(session: Session, index: Index) -> bool:
    """Tells whether the index that is to be built is valid, or the one that is to be dropped is gone."""
    found = _find(session, index)
    return found is None if index.table is None else found is not None and found[1]


def drop_if_invalid(session: Session, index: Index) -> None:
    """An invalid index slows every write, and IF NOT EXISTS would take it for a finished one."""
    if (found := _find(session, index)) and not found[1]:
        try:
            session.run([f"DROP INDEX CONCURRENTLY {found[0]}"])
        except SqlError:
            session.on_notice(
                f"The invalid index {found[0]} is still there. A retry or a rollback drops it.\n"
            )
            raise
        session.on_notice(f"Dropped the invalid index {found[0]}.\n")


def _find(session: Session, index: Index) -> tuple[str, bool] | None:
    """Returns the index's quoted name, and whether it is valid."""
    name = session.syntax.literal(index.name)
    if index.table is None:
        which = f"indexrelid = to_regclass({name})"
    else:
        table = session.syntax.literal(index.table)
        which = f"indrelid = to_regclass({table}) AND relname = (parse_ident({name}))[1]::name"
    query = (
        "SELECT indexrelid::regclass::text, indisvalid "
        f"FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid WHERE relkind = 'i' AND {which}"
    )
    row = session.run([query]).first_row
    return (row[0], row[1]) if row else None
