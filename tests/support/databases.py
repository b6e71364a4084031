"""Fixtures for real database servers. Each test gets a database of its own."""

import socket
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import psycopg
import pymysql
import pytest

from examples.postgres import free_port, postgres, program, unprivileged
from tests.support.waiting import until


@pytest.fixture(scope="session")
def postgres_server():
    with postgres(fsync="off") as server:
        yield server


def new_database(server):
    with psycopg.connect(server.url(), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {(name := f'db_{token_hex(4)}')}")
    return server.url(name)


@pytest.fixture
def database(postgres_server):
    """The URL of a new PostgreSQL database."""
    return new_database(postgres_server)


@pytest.fixture(scope="session")
def pgbouncer(postgres_server):
    """A function that turns a database's URL into one that leads through PgBouncer, in transaction mode."""
    with TemporaryDirectory() as folder:
        port = free_port()
        Path(folder, "users").write_text(f'"executor" "{postgres_server.password}"\n')
        Path(folder, "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres_server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
            "default_pool_size = 4\nserver_idle_timeout = 2\nserver_round_robin = 1\n"
        )
        with _serving([*unprivileged(folder), program("pgbouncer"), "pgbouncer.ini"], folder, port):
            yield lambda url: url.replace(f":{postgres_server.port}/", f":{port}/")


@pytest.fixture(scope="session")
def mariadb_server():
    """The server's URL, without a database."""
    with TemporaryDirectory() as folder:
        user, port, password = unprivileged(folder), free_port(), token_hex(8)
        options = [
            "--no-defaults",
            f"--datadir={folder}/data",
            f"--tmpdir={folder}",
            "--innodb-log-file-size=8M",
        ]
        install = [program("mariadb-install-db"), *options, "--skip-test-db", "--skip-name-resolve"]
        subprocess.run([*user, *install], cwd=folder, capture_output=True, check=True)
        Path(folder, "init.sql").write_text(
            f"GRANT ALL ON *.* TO executor@'127.0.0.1' IDENTIFIED BY '{password}';\n"
        )
        options += ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
        options += [f"--init-file={folder}/init.sql", "--skip-name-resolve", "--character-set-server=utf8mb4"]
        with _serving([*user, program("mariadbd"), *options], folder, port):
            yield f"mariadb://executor:{password}@127.0.0.1:{port}"


@pytest.fixture
def mariadb(mariadb_server):
    """The URL of a new MariaDB database."""
    query(mariadb_server, f"CREATE DATABASE {(name := f'db_{token_hex(4)}')}")
    return f"{mariadb_server}/{name}"


@contextmanager
def _serving(command, folder, port):
    log = Path(folder, "log")

    def listens():
        assert server.poll() is None, log.read_text()
        with socket.socket() as caller:
            return caller.connect_ex(("127.0.0.1", port)) == 0

    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as server,
    ):
        try:
            until(listens)
            yield
        finally:
            server.kill()


def connect(url):
    if url.startswith("postgresql"):
        return psycopg.connect(url, autocommit=True, prepare_threshold=None)
    parts = urlsplit(url)
    login = {"user": parts.username, "password": parts.password, "database": parts.path[1:] or None}
    return pymysql.connect(host=parts.hostname, port=parts.port, autocommit=True, ssl_disabled=True, **login)


def query(url, *statements):
    """Runs the statements on a connection of their own, and returns the last one's rows."""
    with closing(connect(url)) as connection, connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
        return list(cursor.fetchall()) if cursor.description else None


def value(url, statement):
    ((found,),) = query(url, statement)
    return found


def sql(text, **keys):
    """Returns an `sql` step on the database `main`, in the tenant's schema."""
    return {"type": "sql", "database": "main", "schema": "{{ tenant.id }}", "sql": text, **keys}
