"""Encodes Celery results. The ledger's scripts store them, so a change and its result are one write."""

from datetime import datetime

from pydantic_core import to_json

from executor.settings import Settings

RESULT_PREFIX = "celery-task-meta-"


def stage_result_seconds(settings: Settings) -> int:
    return int(min(86_400, settings.projection_ttl))


def result_key(celery_id: str) -> str:
    return RESULT_PREFIX + celery_id


def encode_result(celery_id: str, result: object, done: datetime) -> bytes:
    return to_json(
        {
            "task_id": celery_id,
            "status": "SUCCESS",
            "result": result,
            "traceback": None,
            "children": [],
            "date_done": done.isoformat(),
        }
    )
