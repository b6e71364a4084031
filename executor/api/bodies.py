"""Reads a request's body, after its caller is authenticated. No body can make the server read a file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

from anyio import move_on_after
from fastapi import Depends, HTTPException, Request
from pydantic import ValidationError

from executor.api.problems import BadRequest, Flaw
from executor.domain import limits
from executor.domain.model import Model, explain
from executor.domain.source import Source, format_path
from executor.planfile.files.document import parse_document
from executor.planfile.files.scalars import Resolve, resolve_in_schedule
from executor.planfile.files.text import Unreadable

M = TypeVar("M", bound=Model)


async def read_body(request: Request, limit: int) -> bytes:
    """Returns the body. Raises 413 if it has more than `limit` bytes, and 408 if it arrives too slowly."""
    too_large = HTTPException(413, f"The body is larger than the limit of {limit // limits.KIB:,} KiB.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    content = bytearray()
    # The request already counts against its pool's queue. A silent sender must not fill that queue for ever.
    with move_on_after(limits.BODY_SECONDS) as waiting:
        async for part in request.stream():
            content += part
            if len(content) > limit:
                raise too_large
    if waiting.cancelled_caught:
        late = f"The body did not arrive within {limits.BODY_SECONDS} s."
        raise HTTPException(408, late, {"Connection": "close"})
    request.state.body_bytes = len(content)
    return bytes(content)


@dataclass(frozen=True)
class _Body:
    content: bytes
    is_yaml: bool

    def source(self, resolve: Resolve) -> Source:
        """Parses the body by the same rules as a file with that text."""
        name = Path("body.yaml" if self.is_yaml else "body.json")
        try:
            return parse_document(self.content.decode("utf-8-sig"), name, (), resolve, limits.BODY_VALUES)
        except UnicodeDecodeError:
            raise BadRequest([Flaw(path="", message="is not UTF-8 text")], 400) from None
        except Unreadable as error:
            flaw = Flaw(path="", message=error.problem.message, line=error.problem.line)
            raise BadRequest([flaw], 400) from None

    def data(self) -> object:
        source = self.source(resolve_in_schedule) if self.content.strip() else Source({})
        if source.problems:
            raise BadRequest(
                Flaw(path=problem.key, message=problem.message, line=problem.line)
                for problem in source.problems
            )
        return source.data

    def read(self, model: type[M]) -> M:
        try:
            return model.model_validate(self.data())
        except ValidationError as invalid:
            flaws = (Flaw(path=format_path(path), message=message) for path, message in explain(invalid))
            raise BadRequest(flaws) from None


async def _body(request: Request) -> _Body:
    return _Body(
        await read_body(request, limits.BODY_BYTES), "yaml" in request.headers.get("content-type", "")
    )


# A route must list this after its caller. FastAPI resolves parameters in order, so the role is checked first.
Body = Annotated[_Body, Depends(_body)]
