from tests.support.databases import database, mariadb, mariadb_server, pgbouncer, postgres_server

__all__ = ["database", "mariadb", "mariadb_server", "pgbouncer", "postgres_server"]
