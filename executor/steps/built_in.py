"""The built-in step types. A new one needs its own module and an entry here."""

from executor.steps.ack import Ack
from executor.steps.celery_task import CeleryTask
from executor.steps.command import Command
from executor.steps.health_check import HealthCheck
from executor.steps.http import Http
from executor.steps.publish import Publish
from executor.steps.redis_write import RedisWrite
from executor.steps.renew import Renew
from executor.steps.sql.step import Sql
from executor.steps.types import Classes
from executor.steps.wait import WaitStep

BUILT_IN: Classes = {
    "redis_write": RedisWrite,
    "publish": Publish,
    "http": Http,
    "health_check": HealthCheck,
    "sql": Sql,
    "ack": Ack,
    "renew": Renew,
    "wait": WaitStep,
    "celery_task": CeleryTask,
    "command": Command,
}
