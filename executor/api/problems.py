"""Turns errors into `application/problem+json` responses (RFC 9457)."""

import logging
from collections.abc import Iterable
from http import HTTPStatus
from typing import Self

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from executor.domain import errors
from executor.domain.model import wording_of

log = logging.getLogger(__name__)
MEDIA_TYPE = "application/problem+json"
_FLAWS_SHOWN = 100
# The Retry-After for a plan that can never fit. Without one, a client that retries would do so at once.
_NEVER_FITS_SECONDS = 3600
_STATUSES = {errors.NotFound: 404, errors.BadInput: 422, errors.Denied: 403, errors.Refused: 409}


class Flaw(BaseModel):
    """One problem with the request."""

    path: str = Field(
        description="A path in the body, such as `stages[0].steps[1].url`, or a parameter's name."
    )
    message: str
    line: int | None = None


class BadRequest(errors.BadInput):
    def __init__(self, flaws: Iterable[Flaw], status: int = 422) -> None:
        self.flaws, self.status = list(flaws), status


class Problem(BaseModel):
    """An error, in the format of RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[Flaw] | None = None
    code: str | None = Field(
        default=None, description="The reason for a 429: QUOTA, SUBMITTER_QUOTA, MEMORY or BUSY."
    )
    retry_after: int | None = Field(
        default=None, description="Seconds to wait before a retry. Absent if waiting will not help."
    )
    headers: dict[str, str] = Field(default_factory=dict, exclude=True)

    @classmethod
    def of(cls, error: Exception) -> Self:
        match error:
            case HTTPException():
                return cls._with_status(
                    error.status_code, str(error.detail), headers=dict(error.headers or {})
                )
            case RequestValidationError():
                return cls._from_flaws(
                    [
                        Flaw(path=str(invalid["loc"][1]), message=wording_of(invalid))
                        for invalid in error.errors()
                    ]
                )
            case BadRequest():
                return cls._from_flaws(error.flaws, error.status)
            case errors.InvalidPlan() | errors.InvalidSchedule():
                return cls._from_flaws(
                    [
                        Flaw(path=problem.key, message=problem.message, line=problem.line)
                        for problem in error.problems
                    ]
                )
            case errors.Overloaded(code=code, retry_after=wait):
                headers = {"Retry-After": str(_NEVER_FITS_SECONDS if wait is None else wait)}
                return cls._with_status(429, str(error), code=code, retry_after=wait, headers=headers)
            case errors.Unreachable():
                log.warning("%s", error)  # The message has Redis's address, which callers must not see.
                detail = "Redis cannot be reached. If this was an action, it may have taken effect."
                return cls._with_status(503, detail, retry_after=5, headers={"Retry-After": "5"})
            case errors.ExecutorError():
                status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
                return cls._with_status(status, str(error))
            case ClientDisconnect():
                return cls._with_status(400, "The connection closed before the whole request arrived.")
        return cls._with_status(500, "Something went wrong in Executor. The server's log has the details.")

    def response(self) -> Response:
        return Response(self.model_dump_json(exclude_none=True), self.status, self.headers, MEDIA_TYPE)

    @classmethod
    def _from_flaws(cls, flaws: list[Flaw], status: int = 422) -> Self:
        first, more = flaws[0], f" (and {len(flaws) - 1:,} more)" * (len(flaws) > 1)
        return cls._with_status(
            status, f"{first.path or 'The body'}: {first.message}{more}", errors=flaws[:_FLAWS_SHOWN]
        )

    @classmethod
    def _with_status(cls, status: int, detail: str, **more: object) -> Self:
        return cls.model_validate(
            {"title": HTTPStatus(status).phrase, "status": status, "detail": detail, **more}
        )
