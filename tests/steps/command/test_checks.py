"""What `validate` and `diff` say of a command, before anything runs."""

import json
import shlex
from pathlib import Path

import jsonschema
import pytest

from executor import BadInput, Client, InvalidPlan
from executor.steps.command import Command
from executor.steps.command.scripts import runs_its_stdin, splice_in
from executor.steps.command.words import Filled
from tests.support.plans import plan, stage

VALUE = "{{ tenant.id }}"


@pytest.fixture(autouse=True)
def _in_memory(monkeypatch):
    monkeypatch.setenv("EXECUTOR_REDIS_URL", "memory://")


def problems(*steps, tenants=1, **keys):
    spec = plan(stage("only", *({"type": "command", **step} for step in steps), **keys), tenants=tenants)
    try:
        with Client() as client:
            client.validate(spec)
    except InvalidPlan as invalid:
        return "\n".join(map(str, invalid.problems))
    return ""


def line(text):
    """Splits a command line, in which @ stands for a template."""
    words = [word.replace("@", VALUE) for word in shlex.split(text)]
    return [Filled(word, word) if VALUE in word else word for word in words]


@pytest.mark.parametrize(
    "text",
    [
        "sh -c 'echo @'",
        "/bin/bash -lc @",
        "bash -e -o pipefail -c -- @",
        "bash -euo pipefail -c @",
        "bash -c -x @",
        "fish --command=@",
        "sh @",
        "python3.12 -c 'print(@)'",
        "python -W ignore -uc @",
        "python -cprint(@)",
        "python -m @",
        "python manage.py shell -c @",
        "perl -e 1 -e @",
        "perl -lne @",
        "ruby -r json -e @",
        "node --require a.js --eval=@",
        "php -r @",
        "awk -F : /@/ file",
        "sed -i s/a/@/ file",
        "psql -h db -c 'DROP SCHEMA @'",
        "psql '-cSET a=@'",
        "mysql app --execute=@",
        "pwsh -NoProfile -Command echo @",
        "env A=1 sh -c @",
        "env -S @",
        "env -u A B=1 @",
        "sudo -u app bash -c @",
        "sudo -u app nice -n 5 @",
        "sudo -i echo @",
        "su app -c @",
        "timeout 5 @",
        "flock lock -c @",
        "watch echo @",
        "docker exec app sh -c @",
        "kubectl exec pod -- python -c @",
        "ssh host restart @",
        "ssh -p 22 host -t @",
        "ssh -o ProxyCommand=@ host",
        "sshpass -e ssh host @",
    ],
)
def test_a_value_that_would_be_run_as_code_is_found(text):
    assert "as code" in splice_in(line(text))


@pytest.mark.parametrize(
    "text",
    [
        "alembic -c @.ini -x schema=@ upgrade head",
        "sh -c 'echo \"$1\"' sh @",
        "bash -e migrate.sh -c @",
        "python -u manage.py migrate --database @",
        "python -c 'import sys' @",
        "python -m alembic -c @",
        "node app.js -p @",
        "awk -v id=@ '{print id}' @",
        "sed -i -e s/a/b/ @",
        "psql --dbname=@ -v id=@ -f migrate.sql",
        "env SCHEMA=@ alembic upgrade @",
        "sudo -u @ migrate -s @",
        "timeout @ migrate @",
        "kubectl drain node @",
        "git -c a=b checkout @",
        "ssh -p @ -o Port=@ @ restart",
    ],
)
def test_a_value_that_stays_data_is_allowed(text):
    assert splice_in(line(text)) is None


@pytest.mark.parametrize(
    ("text", "program"),
    [
        ("sh", "sh"),
        ("bash -e -s one", "bash"),
        ("bash /dev/stdin", "bash"),
        ("python -", "python"),
        ("sudo -u app bash", "bash"),
        ("sudo -i", "sudo"),
        ("docker exec -i app sh", "sh"),
        ("ssh host", "ssh"),
        ("ssh host bash", "bash"),
        ("ssh host 'cd /app && bash -s'", "bash"),
        ("sh -c 'cat | python'", "python"),
        ("psql app", "psql"),
        ("python manage.py shell", "manage.py shell"),
        ("sh -c 'cat > file'", None),
        ("bash -e -c cat sh", None),
        ("python load.py", None),
        ("ssh host load", None),
        ("psql -f load.sql", None),
    ],
)
def test_a_program_that_runs_its_input_is_found(text, program):
    assert runs_its_stdin(line(text)) == program


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"run": "alembic upgrade head"}, "write [alembic, upgrade, head]"),
        ({"run": ["alembic upgrade head"]}, "write [alembic, upgrade, head]"),
        ({"run": f"migrate 'a b' 041 {VALUE}"}, f'write [migrate, "a b", "041", "{VALUE}"]'),
        ({"run": "dump | gzip"}, "use [sh, -c, SCRIPT]"),
        ({"run": []}, "must not be empty"),
        ({"run": [""]}, "must not be empty"),
        ({"run": VALUE}, "never a template"),
        ({"run": "{{ ['ls'] }}"}, "never a template"),
        ({"run": [f"./{VALUE}"]}, "never a template"),
        ({"run": ["ls"], "undo": ["{{ secret('A') }}"]}, "never a template"),
        ({"run": ["ls", True]}, "put it in quotes"),
        ({"run": ["ls", None]}, "put it in quotes"),
        ({"run": ["ls", ["a"]]}, "must be text"),
        ({"run": ["ls", "a\0"]}, "NUL"),
        ({"run": ["ls", "{{ [1, 2] }}"]}, "several values"),
        ({"run": ["ls", f"--{VALUE}"]}, "would choose the option"),
        ({"run": ["ls", "-v{{ secret('A') }}"]}, "would choose the option"),
        ({"run": ["ls", "{{ '' }}-rf"]}, "read as an option"),
        ({"run": ["ls", "{{ -1 }}"]}, "read as an option"),
        ({"run": ["sh", "-c", f"echo {VALUE}"]}, "pass it in `env`"),
        ({"run": ["sh", "-c", "echo {{ secret('A') }}"]}, "as code"),
        ({"run": ["ls"], "undo": ["sh", "-c", VALUE]}, "as code"),
        ({"run": ["sh"], "stdin": f"echo {VALUE}"}, "as code"),
        ({"run": ["sh"], "stdin": "echo {{ secret('A') }}"}, "as code"),
        ({"run": ["ls"], "env": {VALUE: "1"}}, "not the name of a variable"),
        ({"run": ["ls"], "env": "{{ tenant }}"}, "only its values may be templates"),
        ({"run": ["ls"], "env": ["A=1"]}, "must be a map"),
        ({"run": ["ls"], "read_only": "{{ true }}"}, "never a template"),
        ({"run": ["ls"], "read_only": True, "undo": ["ls"]}, "nothing to undo"),
        ({"run": ["ls"], "ok_codes": [0, 3], "retry_codes": 3}, "3 is in `ok_codes` too"),
        ({"run": ["ls"], "ok_codes": [256]}, "255"),
        ({"run": ["ls"], "timeout": "2h"}, "give it a longer `timeout`"),
    ],
)
def test_a_bad_step_is_refused_with_its_cause(step, message):
    assert message in problems(step)


def test_an_empty_value_is_refused_for_every_tenant_unless_the_plan_allows_it():
    tenants = [{"id": "a", "schema": "a"}, {"id": "b", "schema": ""}]

    assert "(for b)" in problems({"run": ["ls"], "env": {"A": "{{ tenant.schema }}"}}, tenants=tenants)
    assert "(for b)" in problems({"run": ["ls", "/data/{{ tenant.schema }}"]}, tenants=tenants)
    assert problems({"run": ["ls", "{{ tenant.schema or '' }}"]}, tenants=tenants) == ""


def test_the_words_in_the_settings_count_as_part_of_the_line(monkeypatch):
    commands = {"script": {"run": ["bash", "-c"]}, "inspect": {"run": ["sh", "-c", "echo {{.Name}}", "sh"]}}
    monkeypatch.setenv("EXECUTOR_COMMANDS", json.dumps(commands))

    assert "bash would run" in problems({"run": ["script", VALUE]})
    assert problems({"run": ["inspect", VALUE]}) == ""


def test_a_plan_sets_only_the_variables_that_the_settings_list():
    Path("executor.toml").write_text('[commands.a]\nrun = "ls"\nenv = ["SCHEMA"]\n[commands.b]\nrun = "ls"')

    assert problems({"run": ["a"], "env": {"SCHEMA": VALUE}}) == ""
    assert "did you mean 'SCHEMA'?" in problems({"run": ["a"], "env": {"SCHEME": "{{ secret('A') }}"}})
    assert "[commands.b]" in problems({"run": ["a"], "undo": ["b"], "env": {"SCHEMA": VALUE}})


def test_a_step_of_a_rollback_has_no_undo():
    rollback = [{"type": "command", "run": ["ls"], "undo": ["ls"]}]

    assert "nothing undoes" in problems({"run": ["ls"]}, rollback=rollback)


def test_only_a_read_only_command_may_be_in_a_preflight():
    with Client() as client:
        client.validate(plan(preflight=[{"type": "command", "run": ["ls"], "readOnly": True}]))
        with pytest.raises(InvalidPlan, match="a preflight only reads, and the command `ls` does not"):
            client.validate(plan(preflight=[{"type": "command", "run": ["ls"]}]))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('run = "python manage.py"', "must be a list of words"),
        ("run = []", "must not be empty"),
        ('run = "ls"\nenv = {A = "1"}', "fixed values go in `set_env`"),
        ('run = "ls"\nenv = ["A=1"]', "not the name of a variable"),
        ('run = "ls"\ninherit_env = ["EXECUTOR_SECRET_A"]', "Executor's own"),
    ],
)
def test_a_bad_entry_in_the_settings_is_refused_with_its_cause(entry, message):
    Path("executor.toml").write_text(f"[commands.a]\n{entry}")

    with pytest.raises(BadInput, match=message):
        Client()


def test_a_diff_shows_each_line_as_it_was_typed_and_no_secret():
    Path("plan.yaml").write_text("""
        name: a
        version: "1"
        tenants: [acme]
        stages:
          - name: only
            steps:
              - type: command
                run: [migrate, 041, 1.10, 7, -1, "{{ tenant.id }} b"]
                undo: [migrate, 040]
                env: {SCHEMA: "{{ tenant.id }}"}
              - {type: command, run: [login], env: {TOKEN: "{{ secret('A') }}"}}
              - {type: command, run: [login, hunter2], sensitive: true}
    """)

    with Client() as client:
        (acme,) = client.diff("plan.yaml").tenants

    assert [(change.target, change.new) for change in acme.changes] == [
        ("migrate 041 1.10 7 -1 'acme b'", "SCHEMA=acme; on rollback: migrate 040"),
        ("login", "TOKEN='[secret]'"),
        ("login", "[secret]"),
    ]


def test_the_schema_accepts_a_step_and_needs_its_line():
    with Client() as client:
        schema = client.schema()
    step = {"type": "command", "run": ["a", 1, VALUE], "undo": ["b"], "env": {"A": 1}, "ok_codes": 2}

    jsonschema.validate(plan(stage("only", step)), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(plan(stage("only", {"type": "command"})), schema)


def test_plans_are_related_by_their_program_or_by_the_file_that_it_interprets():
    def subjects(text):
        return Command.subjects({"run": text.split()})

    assert subjects("alembic upgrade 41") == subjects("alembic upgrade 42")
    assert subjects("python a.py 1") == subjects("python -u a.py 2") != subjects("python b.py 1")


def test_a_value_that_would_be_an_option_is_found_for_every_tenant():
    assert problems({"run": ["ls", VALUE]}, tenants=["fine", "-rf"]).endswith("(for -rf)")
