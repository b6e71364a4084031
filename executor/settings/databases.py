"""The settings of a database that `sql` steps and tenant lists may use."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from executor.domain.model import DeferredModel
from executor.domain.values import Name, PositiveCount


class Dialect(StrEnum):
    """A family of servers. Its value is also the name of the extra that installs its driver."""

    POSTGRES = "postgres"
    MYSQL = "mysql"


_SCHEMES = {
    "postgresql": Dialect.POSTGRES,
    "postgres": Dialect.POSTGRES,
    "mysql": Dialect.MYSQL,
    "mariadb": Dialect.MYSQL,
}


def _normalise(url: str) -> str:
    """Checks the URL, and drops the driver that SQLAlchemy's URLs name. No message quotes the URL."""
    url = re.sub(r"^(\w+)(\+\w+)?://", lambda found: f"{found[1].lower()}://", url.strip())
    scheme, _, rest = url.partition("://")
    if scheme not in _SCHEMES:
        raise ValueError("must begin with postgresql://, mysql:// or mariadb://")
    # Otherwise the end of a password would be read as the host or the database, and errors would show it.
    before_path = re.split("[/?]", rest)[0]
    if "@" in rest.partition("?")[0].removeprefix(before_path) or before_path.count("@") > 1 or "#" in rest:
        raise ValueError("has a special character in its password; write @ as %40, / as %2F and # as %23")
    hosts = before_path.rpartition("@")[2].split(",")
    if not all(re.fullmatch(r"(\[[\w:.%]+\]|[^:\[\]]*)(:\d*)?", host) for host in hosts):
        raise ValueError("has a port that is not a number; in a password, write ? as %3F")
    return url


_Url = Annotated[str, AfterValidator(_normalise)]


class DatabaseSettings(DeferredModel):
    url: _Url = Field(repr=False)
    # The most connections that all the workers together keep open to this server.
    max_connections: PositiveCount = 20
    # Where the table of receipts is. The default is `public`, or on MySQL the step's own database.
    receipts_schema: Name | None = None

    @property
    def dialect(self) -> Dialect:
        return _SCHEMES[self.url.partition("://")[0]]

    def locate(self, dbname: str | None, schema: str | None) -> tuple[str | None, str | None]:
        """Returns the database to connect to, and the schema in it. In MySQL a schema is a database."""
        return (dbname or schema, None) if self.dialect is Dialect.MYSQL else (dbname, schema)

    @property
    def server(self) -> str:
        """Names the server, without a login. Entries that give the same server share its connections."""
        address, _, query = self.url.partition("://")[2].partition("?")
        options = re.findall(r"(?:^|&)(?:host|hostaddr|port|service|unix_socket)=([^&]*)", query)
        return ":".join(filter(None, [address.partition("/")[0].rpartition("@")[2], *options])) or "localhost"


def as_tables(settings: dict[str, Any], environment: Mapping[str, str]) -> dict[str, Any]:
    """Turns each database that one source of settings gives as a URL into a table.

    Tables are merged key by key, so a variable with the URL keeps the file's other keys for that database.
    """
    if not isinstance(given := settings.get("databases"), dict):
        return settings
    tables = {name: {"url": entry} if isinstance(entry, str) else entry for name, entry in given.items()}
    for variable, value in environment.items():
        match variable.lower().split("__"):
            case ["executor_databases", name, *key] if value and name in tables and not value.startswith("{"):
                tables[name][key[0] if key else "url"] = value
    return {**settings, "databases": tables}


Database = Annotated[
    DatabaseSettings, BeforeValidator(lambda given: {"url": given} if isinstance(given, str) else given)
]
