"""Migrates three databases. The one whose backfill job fails is undone."""

import os
import sqlite3
import sys
import threading
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from examples.server import Call, JsonServer, Reply
from examples.shell import executor, private_client

_NAMES = {"acme": "Ada Lovelace", "globex": "Grace Hopper", "initech": "Hypatia"}
_PARTIAL_FAILED = 3


class Jobs(JsonServer):
    """Runs the backfill jobs. A job fills in `surname` one second after it is requested."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder, self._states = folder, dict[str, str]()

    def answer(self, call: Call) -> Reply:
        if call.method == "GET":
            return Reply({"state": self._states[call.path.removeprefix("/jobs/")]})
        if call.path == "/cancellations":
            return Reply({})
        # A request that comes twice starts one job.
        if (job := str(call.idempotency_key)) not in self._states:
            self._states[job] = "running"
            threading.Timer(1, self._backfill, [job, call.body["tenant"]]).start()
        return Reply({}, 202, {"Location": f"/jobs/{job}"})

    def _backfill(self, job: str, tenant: str) -> None:
        with closing(sqlite3.connect(self._folder / f"{tenant}.db")) as database, database:
            database.execute("UPDATE users SET surname = substr(full_name, instr(full_name, ' ') + 1)")
            unsplit = database.execute("SELECT 1 FROM users WHERE surname = full_name").fetchone()
        self._states[job] = "failed" if unsplit else "done"


def main() -> int:
    here = Path(__file__).parent
    os.environ["EXECUTOR_INCLUDE"] = "steps"
    with TemporaryDirectory() as folder, private_client(here):
        for tenant, name in _NAMES.items():
            with closing(sqlite3.connect(f"{folder}/{tenant}.db")) as database, database:
                database.execute("CREATE TABLE users AS SELECT 1 AS id, ? AS full_name", [name])

        code = executor("run", "plan.yaml", f"--var=folder={folder}", f"--var=jobs={Jobs(Path(folder)).url}")

        for tenant in _NAMES:
            with closing(sqlite3.connect(f"{folder}/{tenant}.db")) as database:
                database.row_factory = sqlite3.Row
                print(f"{tenant}:", dict(database.execute("SELECT * FROM users").fetchone()))
    return int(code != _PARTIAL_FAILED)


if __name__ == "__main__":
    sys.exit(main())
