"""Runs the demos in examples/."""

import subprocess
import sys

from tests.support.docs import ROOT


def demo(name):
    done = subprocess.run(
        [sys.executable, "-m", f"examples.{name}.demo"], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
