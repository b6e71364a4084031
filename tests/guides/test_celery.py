"""Follows the guide to living beside an existing Celery app."""

import shlex
from pathlib import Path

from tests.support.cli import executor
from tests.support.docs import blocks
from tests.support.waiting import until

GUIDE = "docs/guides/celery.md"


def test_a_plan_and_a_schedule_call_the_apps_task(start_redis, background):
    theirs = start_redis()
    files = {"python": ["shop.py"], "toml": ["executor.toml"], "yaml": ["reindex.yaml", "nightly.yaml"]}
    for language, names in files.items():
        for name, text in zip(names, blocks(GUIDE, language), strict=True):
            Path(name).write_text(text.replace("6379", str(theirs.port)))
    (session,) = blocks(GUIDE, "sh")
    start, *commands = session.splitlines()

    worker = background(*shlex.split(start.removesuffix(" &")))
    until(lambda: "[queues]" in worker.logs())
    doctor, run, _, trigger = (executor(*shlex.split(command)[1:]).stdout for command in commands)

    assert "redis" in doctor
    assert "COMPLETED" in run
    assert "acme is reindexed" in trigger
