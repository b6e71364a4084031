"""Checks a database that `sql` steps name. It changes nothing there."""

from contextlib import closing

from executor.databases.drivers import connect
from executor.databases.session import RECEIPTS_TABLE, Session
from executor.doctor.checks import Finding, Level
from executor.domain.outcomes import StepError
from executor.settings.databases import DatabaseSettings, Dialect


def check_database(name: str, database: DatabaseSettings) -> Finding:
    try:
        with closing(connect(database)) as session:
            session.stop_after(5)
            judge = _judge_postgres if database.dialect is Dialect.POSTGRES else _judge_mysql
            server, warning = judge(session, database)
    except StepError as error:
        return Finding(check=f"database {name}", status=Level.FAULT, message=f"{database.server}: {error}")
    message = f"{server} at {database.server}" + (f" {warning}" if warning else "")
    return Finding(check=f"database {name}", status=Level.WARNING if warning else Level.OK, message=message)


def _judge_postgres(session: Session, database: DatabaseSettings) -> tuple[str, str | None]:
    table = session.table(database.receipts_schema, RECEIPTS_TABLE)
    named = f"nspname = {session.syntax.literal(database.receipts_schema or 'public')}"
    query = (
        "SELECT split_part(current_setting('server_version'), ' ', 1), "
        "current_setting('transaction_read_only')::bool, coalesce("
        "(SELECT has_table_privilege(pg_class.oid, 'INSERT') AND has_schema_privilege(relnamespace, 'USAGE') "
        "FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace "
        f"WHERE {named} AND relname = '{RECEIPTS_TABLE}'), "
        f"(SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE {named}))"
    )
    version, read_only, may_write = session.run([query]).first_row
    no_receipts = f"does not let this user write {table}; allow that, or set `receipts_schema`"
    return f"PostgreSQL {version}", _READ_ONLY if read_only else None if may_write else no_receipts


def _judge_mysql(session: Session, database: DatabaseSettings) -> tuple[str, str | None]:
    version, read_only = session.run(["SELECT @@version, @@read_only"]).first_row
    product = "MariaDB" if "MariaDB" in version else "MySQL"
    return f"{product} {version.partition('-')[0]}", _READ_ONLY if read_only in (1, "ON") else None


_READ_ONLY = "is read-only, so only `read_only` steps and tenant lists can use it"
