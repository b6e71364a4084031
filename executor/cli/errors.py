"""Reports an error that ends a command: as text on standard error, and with `--json` also as JSON."""

import errno
import json
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import takewhile

import typer

from executor.cli.exits import Exit, exit_for_error
from executor.cli.output import Declined, complain, has_document
from executor.domain import errors

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Users' scripts depend on these codes. An error gets the code of its nearest class that is listed.
_CODES: dict[type, str] = {
    errors.ExecutorError: "FAILED",
    errors.BadInput: "BAD_INPUT",
    errors.NotFound: "NOT_FOUND",
    errors.InvalidPlan: "INVALID_PLAN",
    errors.InvalidSchedule: "INVALID_SCHEDULE",
    errors.Refused: "REFUSED",
    errors.NewerFormat: "NEWER_FORMAT",
    errors.Damaged: "DAMAGED",
    errors.Unreachable: "UNREACHABLE",
    errors.Rejected: "REDIS_REJECTED",
    Declined: "DECLINED",
}


def report_error(error: Exception | KeyboardInterrupt) -> int:
    """Prints the error, and returns the command's exit code."""
    match error:
        case KeyboardInterrupt():
            _print_document("INTERRUPTED", "Interrupted. If this was an action, it may have taken effect.")
            return Exit.INTERRUPTED
        case typer.TyperException():
            from typer.rich_utils import rich_format_error

            rich_format_error(error)  # type: ignore[arg-type]  # Typer's annotation names a private class.
            _print_document("USAGE", error.format_message())
            return error.exit_code
        case errors.ExecutorError():
            complain(str(error))
            _print_document(_code_of(error), str(error), getattr(error, "problems", ()))
            return exit_for_error(error)
        case OSError() if error.errno in _DISK_FULL:
            message = f"{error.filename or 'The output'} cannot be written: {error.strerror}."
            complain(message)
            _print_document("NO_SPACE", message)
            # Python flushes standard output as it exits, and would report the same error again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        case _:
            traceback.print_exception(error)
            _print_document("UNEXPECTED", "".join(traceback.format_exception_only(error)).strip())
    return Exit.FAILED


def _code_of(error: errors.ExecutorError) -> str:
    if isinstance(error, errors.Overloaded):
        return error.code
    return next(_CODES[kind] for kind in type(error).__mro__ if kind in _CODES)


def _print_document(code: str, message: str, problems: Sequence[errors.Problem] = ()) -> None:
    """Prints the error as JSON, if `--json` was given and the command has not printed its document yet.

    The error takes one line, so that it can also end the output of a command that prints JSON Lines.
    """
    # This reads the raw arguments, because parsing them may be what failed.
    before_double_dash = takewhile(lambda argument: argument != "--", sys.argv[1:])
    if "--json" in before_double_dash and not has_document.get():
        error = {"code": code, "message": message, "problems": [asdict(problem) for problem in problems]}
        with suppress(OSError):  # Standard output may be what failed.
            print(json.dumps({"error": error}), flush=True)
