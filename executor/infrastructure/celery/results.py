"""A plan's Celery result. The script that ends the plan writes it, so neither is without the other."""

import json
from collections.abc import Mapping
from datetime import datetime

RESULT_PREFIX = "celery-task-meta-"


def result_key(celery_id: str) -> str:
    return RESULT_PREFIX + celery_id


def encode_result(celery_id: str, result: Mapping[str, object], done: datetime) -> str:
    return json.dumps(
        {
            "task_id": celery_id,
            "status": "SUCCESS",
            "result": result,
            "traceback": None,
            "children": [],
            "date_done": done.isoformat(),
        }
    )
