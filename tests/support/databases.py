"""Fixtures for real database servers. Each test gets a database of its own."""

from secrets import token_hex

import psycopg
import pytest

from examples.postgres import postgres


@pytest.fixture(scope="session")
def postgres_server():
    with postgres(fsync="off") as server:
        yield server


@pytest.fixture
def database(postgres_server):
    """The URL of a new PostgreSQL database."""
    with psycopg.connect(postgres_server.url(), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {(name := f'db_{token_hex(4)}')}")
    return postgres_server.url(name)
