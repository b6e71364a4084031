"""What a program is given, and what becomes of its output and its exit code."""

import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from executor.steps.command.output import Stream
from executor.templates.masking import Masker, OutputMasker
from tests.support.commands import UNTIL_GO, WITH_SHELL, command, note, notes, running
from tests.support.plans import SECRET, plan, stage
from tests.support.waiting import until

TOKEN = {"VALUE": "{{ secret('TOKEN') }}"}


def commands(**entries):
    return pytest.mark.parametrize("settings", [{"commands": json.dumps(entries)}], ids=[""])


def test_a_value_stays_one_argument(output):
    value = "a b; $(touch x) '\"* {{ 1 }} é\n"
    step = command('printf "%s|" "$@"', "{{ tenant.v }}", "--name={{ tenant.n }}", 7, "")

    assert output(step, tenant={"v": value, "n": -1}) == {"exit_code": 0, "stdout": f"{value}|--name=-1|7||"}


@pytest.mark.parametrize("argument", ["{{ steps.a.stdout }}", "{{ tenant.empty or '' }}{{ steps.a.stdout }}"])
def test_a_value_that_would_be_an_option_fails_its_task_before_the_program_starts(run, argument):
    first = command("echo --force", id="a", read_only=True)

    task = run(first, command(note("ran"), argument), tenant={"empty": ""}, on_failure="rollback")

    assert (task.failure.code, task.not_undone, notes()) == ("TEMPLATE", [], [])
    assert "read as an option" in task.failure.message


@commands(env={"run": ["env"], "env": ["A"], "set_env": {"Fixed": 1}, "inherit_env": ["PASSED", "UNSET"]})
def test_the_environment_is_clean(output, monkeypatch):
    for name in ("PASSED", "AWS_SECRET_ACCESS_KEY", "PYTHONPATH", "LD_LIBRARY_PATH"):
        monkeypatch.setenv(name, "of the worker")

    printed = output({"type": "command", "run": ["env"], "env": {"A": "{{ tenant.id }}"}})["stdout"]

    variables = dict(line.split("=", 1) for line in printed.splitlines())
    basics = {"PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR"}
    assert variables.pop("IDEMPOTENCY_KEY")
    assert {"PATH", "LANG"} <= variables.keys()
    assert {name: variables[name] for name in variables.keys() - basics} == {
        "TENANT_ID": "t0",
        "A": "t0",
        "Fixed": "1",
        "PASSED": "of the worker",
    }


@commands(tool={"run": ["./tool", "first"], "cwd": "app"})
def test_a_name_stands_for_the_words_and_the_folder_in_the_settings(output, run, tmp_path):
    step, tool = {"type": "command", "run": ["tool", "second"], "undo": ["tool"]}, Path("app/tool")

    def why_not_started():
        task = run(step, on_failure="rollback")
        assert (task.failure.code, task.not_undone) == ("COMMAND_NOT_STARTED", [])
        return task.failure.message

    assert "app does not exist" in why_not_started()
    tool.parent.mkdir()
    assert "tool does not exist" in why_not_started()
    tool.write_text("pwd")
    assert "is not executable" in why_not_started()
    tool.chmod(0o755)
    assert "needs a first line such as #!/bin/sh" in why_not_started()
    tool.write_text("#!/bin/sh\r\npwd")
    assert "its line endings" in why_not_started()
    tool.write_text('#!/bin/sh\necho "$(pwd)" "$@"')
    assert output(step)["stdout"] == f"{tmp_path}/app first second"


def test_input_of_any_size_arrives_whole_and_then_ends(output):
    large = "{{ 'ab' * 500000 }}"

    assert output(command("cat"))["stdout"] == ""
    assert output(command("tee /dev/stderr | wc -c", stdin=large))["json"] == 1_000_000
    assert output(command("echo unread", stdin=large))["stdout"] == "unread"


def test_output_is_json_only_if_it_can_be_kept_as_json(output):
    assert output(command("""echo '{"a": [1]}'; echo warning >&2"""))["json"] == {"a": [1]}
    assert output(command(r"printf 'a\377b'")) == {"exit_code": 0, "stdout": "a\ufffdb"}
    assert "json" not in output(command(f"echo '{'[' * 40}{']' * 40}'"))


def test_long_output_takes_little_memory_and_keeps_its_end(output):
    tracemalloc.start()
    try:
        kept = output(command("head -c 50000000 /dev/zero | tr '\\0' 1; echo 2"))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert peak < 20_000_000
    assert kept.keys() == {"exit_code", "stdout", "truncated"}
    assert kept["stdout"].endswith("1112")


def test_both_streams_are_logged_while_the_program_runs(run, logged):
    def release():
        until(lambda: len(logged) == 2)
        Path("go").touch()

    with ThreadPoolExecutor() as threads:
        threads.submit(release)
        task = run(command(f"echo out; echo err >&2; {UNTIL_GO}; printf last", timeout=30))

    assert task.status == "COMPLETED"
    assert (sorted(logged[:2]), logged[2:]) == (["err\n", "out\n"], ["last\n"])


def test_a_stream_logs_whole_lines_and_whole_characters():
    logged = []
    stream = Stream(logged.append, OutputMasker(Masker(list)))

    for byte in "é se".encode() + b"cret\n50%\r\xc3":
        stream.write(bytes([byte]))
    stream.close()

    assert logged == ["é secret\n", "50%\n\ufffd\n"]


def test_a_sensitive_program_is_neither_logged_nor_quoted(run, logged):
    task = run(command('echo "new$((1 + 1))key" | tee /dev/stderr; exit 3', sensitive=True))

    assert (task.failure.code, logged) == ("EXIT_3", [])
    assert "new2key" not in task.model_dump_json()


def test_a_failure_has_the_exit_code_and_the_end_of_the_errors(run):
    failure = run(command("echo out; seq 100000 >&2; echo the cause >&2; exit 3")).failure

    assert failure.code == "EXIT_3"
    assert failure.message.startswith("sh exited with code 3: …")
    assert failure.message.split()[-3:] == ["100000", "the", "cause"]
    assert run(command("echo only out; exit 1")).failure.message == "sh exited with code 1: only out"


@pytest.mark.parametrize("times", [200, 30_000])
def test_no_cut_leaves_part_of_a_secret(run, redis, times):
    script = f'yes "$VALUE" | head -n {times} | tee /dev/stderr'

    task = run(command(script, env=TOKEN, id="a"), command(f"{script}; exit 1", env=TOKEN))

    assert "[secret]" in task.failure.message
    stored = [redis.lrange(key, 0, -1) for key in redis.scan_iter("*journal*", _type="list")]
    assert stored
    assert SECRET[-5:-1] not in task.failure.message + repr(stored)


def test_ok_codes_pass_and_retry_codes_are_retried_with_the_same_key(output, run):
    script = f'{note("$IDEMPOTENCY_KEY")}; [ "$(wc -l < notes)" -ge 3 ] && exit 2; exit 75'

    assert output(command(script, ok_codes=[0, 2], retry_codes=75))["exit_code"] == 2
    assert (len(notes()), len(set(notes()))) == (3, 1)
    assert run(command("exit 75", retry_codes=75)).failure.code == "EXIT_75"
    assert run(command("exit 0", ok_codes=1)).failure.code == "EXIT_0"


def test_a_program_has_its_own_group_and_ordinary_signals(output):
    script = "yes | head -n 1; kill -0 -$$ && echo leader"

    assert output(command(f"exec 2>&1; {script}"))["stdout"] == "y\nleader"


def test_what_a_program_leaves_in_the_background_neither_holds_up_the_step_nor_outlives_it(output):
    stubborn = "sh -c 'trap \"\" TERM; echo $$ >> pids; exec sleep 300' &"
    script = f"{stubborn} setsid {stubborn} until [ -e pids ] && [ $(wc -l < pids) = 2 ]; do sleep 0.01; done"

    assert output(command(f"{script}; echo done", grace="10m"))["stdout"] == "done"
    assert (len(notes("pids")), running()) == (2, [])


def test_a_time_out_sends_term_to_every_process_and_kill_after_the_grace(run):
    Path("tidy.sh").write_text(f"trap 'sleep 0.2; {note('tidied')}; exit' TERM; sleep 300 & wait")
    script = (
        "timeout 300 sh tidy.sh & (trap '' TERM; exec sleep 300) & echo $$ $! >> pids; echo slow >&2; wait"
    )

    failure = run(command(script, timeout=2, grace=1)).failure

    assert (failure.code, set(notes()), running()) == ("OUTCOME_UNKNOWN", {"tidied"}, [])
    assert failure.message.startswith("sh was ended at its time-out of 2s")
    assert ": slow" in failure.message


def test_a_program_that_answers_term_with_success_has_not_succeeded(run):
    task = run(command("trap 'exit 0' TERM; sleep 300 & wait"), stage_keys={"timeout": 2})

    assert task.failure.code == "OUTCOME_UNKNOWN"
    assert "its stage's time ran out" in task.failure.message


@pytest.mark.parametrize("key", ["idempotent", "read_only"])
def test_a_program_that_is_safe_to_repeat_is_retried_after_an_interruption(run, key):
    script = f"{note('ran')}; case $(wc -l < notes) in *1) sleep 300;; *2) kill -9 $$;; esac"

    assert run(command(script, timeout=2, **{key: True})).status == "COMPLETED"
    assert notes() == ["ran"] * 3


@pytest.mark.parametrize("killing", ["kill -9 $$", "kill -9 $PPID; wait", "kill $PPID; wait"])
def test_a_program_that_is_killed_or_loses_its_supervisor_has_an_unknown_outcome(run, killing):
    task = run(command(f"{note('ran')}; sleep 300 & echo $$ $! >> pids; {killing}"))

    assert (task.failure.code, notes()) == ("OUTCOME_UNKNOWN", ["ran"])
    until(lambda: not running())


KEY = "first-line-of-a-key\nsecond-line-of-it\nand-its-third-line"
WITH_KEY = pytest.mark.parametrize("settings", [{**WITH_SHELL, "secret_token": KEY}], ids=[""])


def log_of(bench, task):
    return "".join(entry.text for entry in bench.client.logs(task.id))


@WITH_KEY
def test_a_line_of_the_other_stream_does_not_expose_a_secret_of_several_lines(bench, run, monkeypatch):
    write = Stream.write
    monkeypatch.setattr(Stream, "write", lambda *given: (write(*given), Path("go").touch()))
    read = f"{UNTIL_GO}; rm go"
    script = f'echo "$VALUE" | head -n 1; {read}; echo warning >&2; {read}; echo "$VALUE" | tail -n 2'

    task = run(command(script, env=TOKEN))

    assert sorted(log_of(bench, task).split()) == ["[secret]", "warning"]


@WITH_KEY
def test_a_secret_that_is_cut_off_is_neither_logged_nor_quoted(bench, run):
    task = run(command('printf %.30s "$VALUE" | tee /dev/stderr; exit 1', env=TOKEN))

    assert log_of(bench, task).split() == ["[secret]", "[secret]"]
    assert task.failure.message == "sh exited with code 1: [secret]"


def test_a_colour_code_inside_a_secret_does_not_bring_it_into_the_output(bench, monkeypatch):
    monkeypatch.setenv("EXECUTOR_SECRET_KEY", "abcdefghijkl")
    bench.runner = bench.system.stage_runner()
    step = command(r"printf 'abcdef\033[31mghijkl'", id="printed")

    (kept,) = bench.client.outputs(bench.ended(plan(stage("only", step))))

    assert kept.output["stdout"] == "[secret]"
