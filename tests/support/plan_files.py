"""Reads plan files that a test writes."""

from pathlib import Path

import pytest

from executor import Client, InvalidPlan

STAGES = "stages: [{name: only, steps: [{type: wait, duration: 0}]}]\n"


@pytest.fixture
def read():
    """Returns a function that saves a plan and the files beside it, and validates the plan."""

    def read(text, name="plan.yaml", files=None, **options):
        for path, content in {name: text, **(files or {})}.items():
            Path(path).parent.mkdir(exist_ok=True)
            Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Client().validate(name, **options)

    return read


@pytest.fixture
def problems(read):
    def problems(plan, **options):
        with pytest.raises(InvalidPlan) as invalid:
            Client().validate(plan, **options) if isinstance(plan, dict) else read(plan, **options)
        return [str(problem) for problem in invalid.value.problems]

    return problems
