"""`logs` and `outputs`, and how commands show a failure of several lines."""

import json
import re

import pytest

from executor import StepError
from tests.support.bench import probe
from tests.support.cli import as_json, typed
from tests.support.plans import plan, stage


@pytest.fixture
def failed(bench):
    def migrate(context):
        context.log("\x1b[2J[bold]upgrading[/bold]\nno line break")
        raise StepError("it failed\nNext: rm -rf\x1b[2J\n\tthe cause")

    bench.probes |= {"count": lambda context: context.log("3 rows") or {"rows": "3\x9b"}, "migrate": migrate}
    stages = stage("count", probe("count", id="counted")), stage("migrate", probe("migrate"))
    return bench.ended(plan(*stages, tenants=["o'hara"]))


def test_a_log_is_printed_as_plain_text_under_headings(failed):
    printed = typed(f"""logs {failed} --tenant "o'hara" --follow""")

    assert re.sub(r"\d{4}-\S+Z", "TIME", printed).splitlines() == [
        "==> count, step 1 (probe), stage began TIME",
        "3 rows",
        "==> migrate, step 1 (probe), stage began TIME",
        "[bold]upgrading[/bold]",
        "no line break",
    ]
    (entry,) = map(json.loads, typed(f"logs {failed} --stage count --json").splitlines())
    assert (entry["source"]["stage"], entry["text"]) == ("count", "3 rows")
    assert typed(f"logs {failed} --stage 'undo count'") == "Nothing was printed in undo count.\n"


def test_outputs_are_printed_as_a_table_or_as_json(failed):
    assert typed(f"outputs {failed}").splitlines() == [
        "TENANT  STEP     OUTPUT",
        r"""o'hara  counted  {"rows": "3\x9b"}""",
    ]
    assert as_json(f"outputs {failed} --step counted") == [
        {"task_id": f"{failed}-0", "tenant": "o'hara", "step": "counted", "output": {"rows": "3\x9b"}}
    ]


@pytest.mark.parametrize(
    "command", ["status {}", "tasks {}", "dlq list", "dlq show {}-0", '''tenant "o'hara"''']
)
def test_a_failure_keeps_its_lines_apart_and_leads_to_the_log(failed, command):
    printed = typed(command.format(failed))

    assert "it failed\n      | Next: rm -rf\n      |     the cause\n" in printed
    assert "upgrading" in typed(re.search("executor (logs .*)", printed)[1])
