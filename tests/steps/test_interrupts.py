from types import SimpleNamespace

import pytest

from executor.domain.outcomes import Terminated
from executor.settings import Settings
from executor.steps.health_check import HealthCheck
from executor.steps.setup import targets_of


def test_a_termination_in_the_threads_of_a_health_check_reaches_the_runner(target):
    target.hold("/")
    fields = {"urls": [f"{target.url}/a", f"{target.url}/b"], "timeout": 5}
    step = HealthCheck.from_fields(fields, targets_of(Settings(), None, None))

    def check():
        if len(target.seen) == 2:
            raise Terminated

    guard = SimpleNamespace(check=check, time_left=lambda: 60, trace=None)
    with pytest.raises(Terminated):
        step.run(SimpleNamespace(guard=guard, state={}))
