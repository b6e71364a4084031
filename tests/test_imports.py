"""A public name loads only what its own module needs."""

import subprocess
import sys


def modules_after(statement):
    program = f"import sys; {statement}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


def test_a_public_name_loads_no_more_than_its_module():
    by_module = modules_after("from executor.domain.outcomes import Wait")

    assert modules_after("from executor import Wait") == by_module
