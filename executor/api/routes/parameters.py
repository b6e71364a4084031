"""Path and query parameters that several routes share, with their descriptions."""

from typing import Annotated

from fastapi import Path, Query

PlanId = Annotated[str, Path(description="A plan's id or name. A name means the newest plan with that name.")]
PlanOrTaskId = Annotated[
    str, Path(description="A plan's id or name, or a Task's id to select only that Task.")
]
TaskId = Annotated[str, Path(description="A Task's id, or the Celery id of one of its stages.")]
FailureCode = Annotated[str | None, Query(description="Select only this failure code, such as HTTP_503.")]
Repeatable = Annotated[list[str] | None, Query()]
