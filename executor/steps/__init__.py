"""The built-in step types, one module each."""

from collections.abc import Mapping

from executor.application.step import Step
from executor.steps.health_check import HealthCheck
from executor.steps.http import Http
from executor.steps.publish import Publish
from executor.steps.redis_write import RedisWrite
from executor.steps.wait import WaitStep

BUILT_IN: Mapping[str, type[Step]] = {
    "redis_write": RedisWrite,
    "publish": Publish,
    "http": Http,
    "health_check": HealthCheck,
    "wait": WaitStep,
}
