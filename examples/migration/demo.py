"""Migrates 200 PostgreSQL schemas. One has a duplicate, so it is undone, mended and retried."""

import os
import sys
from pathlib import Path

import psycopg

from examples.postgres import postgres
from examples.shell import executor, private_client

_SHOPS, _BROKEN = 200, "shop_042"
_PARTIAL_FAILED = 3


def main() -> int:
    with postgres() as server, psycopg.connect(server.url(), autocommit=True) as database:
        shops = [f"shop_{number:03}" for number in range(_SHOPS)]
        database.execute("CREATE TABLE customers AS SELECT unnest(%s::text[]) AS slug", [shops])
        for shop in shops:
            database.execute(
                f"CREATE SCHEMA {shop}; CREATE TABLE {shop}.users (id int PRIMARY KEY, email text NOT NULL); "
                f"INSERT INTO {shop}.users SELECT n, 'User' || n || '@example.com' "
                "FROM generate_series(1, 1500) n"
            )
        database.execute(f"INSERT INTO {_BROKEN}.users VALUES (0, 'user7@example.com')")

        def report() -> int:
            valid = "SELECT FROM pg_index WHERE indisvalid AND indexrelid::regclass::text ~ 'users_email_key'"
            print(f"{(count := database.execute(valid).rowcount)} of {_SHOPS} schemas have the new index.")
            return count

        os.environ["EXECUTOR_DATABASES__MAIN"] = server.url()
        with private_client(Path(__file__).parent):
            print(f"{_BROKEN} has two users whose addresses differ only in case.")
            if (code := executor("run", "plan.yaml")) != _PARTIAL_FAILED or report() != _SHOPS - 1:
                return code or 1
            executor("logs", "add-email-key", "--tenant", _BROKEN)

            print("The duplicate is deleted, and that tenant is tried again.")
            database.execute(f"DELETE FROM {_BROKEN}.users WHERE id = 0")
            code = executor("retry", "add-email-key", "--wait")
            return code or int(report() != _SHOPS)


if __name__ == "__main__":
    sys.exit(main())
