"""Schemathesis makes requests from the OpenAPI document. `FUZZ_EXAMPLES` and `FUZZ_SEED` give another run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.api import TASK, change, schedule

EXAMPLES, SEED = os.environ.get("FUZZ_EXAMPLES", "10"), os.environ.get("FUZZ_SEED", "1")
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"

# The ids are real, so that requests get past the 404. Streams are left out, since they do not end.
CONFIG = """
[parameters]
follow = false

[[operations]]
include-path-regex = "/plans/"
parameters = {{ "path.id" = "{plan}" }}

[[operations]]
include-path-regex = "^/api/v1/(tasks|dead-letters)/"
parameters = {{ "path.id" = "{plan}-0" }}

[[operations]]
include-path-regex = "/schedules/"
exclude-method = "DELETE"
parameters = {{ "path.id" = "{schedule}" }}
"""


# This keeps the server from fetching any URL that Schemathesis makes up.
@pytest.mark.parametrize("settings", [{"allowed_hosts": "127.0.0.1:1"}])
@pytest.mark.timeout(0 if "FUZZ_EXAMPLES" in os.environ else 300)
def test_no_request_gets_a_server_error_or_an_answer_that_the_document_lacks(api_for, bench):
    bench.fail("switch")
    ids = {"plan": bench.ended(change(3)), "schedule": bench.client.schedules.add(schedule(task=TASK)).id}
    Path("schemathesis.toml").write_text(CONFIG.format(**ids))
    admin = api_for("admin", "the one that fuzzes")
    command = [Path(sys.executable).parent / "schemathesis", "run", f"{admin.url}/openapi.json", "--no-color"]
    command += [f"--header=Authorization: Bearer {admin.token}", f"--checks={CHECKS}", "--phases=fuzzing"]
    command += [f"--seed={SEED}", f"--max-examples={EXAMPLES}", "--suppress-health-check=all"]

    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    entries = bench.client.audit.entries(limit=10_000)
    assert {entry.target for entry in entries if (entry.door, entry.outcome) == ("http", "done")} >= set(
        ids.values()
    )
