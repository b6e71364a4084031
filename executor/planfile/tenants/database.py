"""Reads tenants from a query, in a read-only transaction."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from pydantic import Field

from executor.databases.checks import fault_in_query
from executor.databases.drivers import connect
from executor.databases.script import parse
from executor.databases.session import Scope, no_such_schema
from executor.domain import limits
from executor.domain.model import Model
from executor.domain.outcomes import StepError
from executor.domain.spec import Tenant
from executor.domain.values import Name, Text, nearest
from executor.planfile.tenants.listing import pick
from executor.settings.databases import DatabaseSettings

_LOCK_SECONDS = 10


class TenantQuery(Model):
    database: Name
    sql: Text
    dbname: Name | None = None
    schema_name: Name | None = Field(default=None, alias="schema")
    id: Name | None = None


def query_tenants(databases: Mapping[str, DatabaseSettings], fields: dict[str, Any]) -> list[Tenant]:
    """Returns the whole list, or raises ValueError. It never returns a part."""
    query = TenantQuery.model_validate(fields)
    if (database := databases.get(query.database)) is None:
        raise ValueError(
            f"tenants are read where the plan is submitted, and the settings there have no database "
            f"'{query.database}'; {nearest(query.database, databases)}"
        )
    try:
        rows = _rows(database, query)
    except StepError as error:
        raise ValueError(f"the query on {query.database} failed with {error.code}: {error}") from None
    # A single column can only be the id, whatever its name.
    picked = pick(
        [row if len(row) > 1 or query.id else {"id": next(iter(row.values()), None)} for row in rows], None
    )
    tenants = []
    for position in range(len(rows)):
        try:
            tenants.append(picked.tenant(position, query.id))
        except ValueError as error:
            raise ValueError(f"row {position + 1}: {error}") from None
    return tenants


def _rows(database: DatabaseSettings, query: TenantQuery) -> list[dict[str, Any]]:
    script = parse(query.sql, database.dialect)
    if fault := fault_in_query(script):
        raise ValueError(f"`sql` {fault}")
    dbname, schema = database.locate(query.dbname, query.schema_name)
    with closing(connect(database, dbname)) as session:
        session.stop_after(limits.LIST_SECONDS)
        scope = Scope(schema, (), _LOCK_SECONDS, limits.LIST_SECONDS, "executor tenants")
        session.begin(scope, [statement.text for statement in script.opening], (), read_only=True)
        if not session.has_schema:
            raise ValueError(no_such_schema(schema))
        result = session.run([statement.text for statement in script.body], limits.FILE_BYTES)
        session.commit()
    return result.maps()
