"""Finds the faults in a step's statements that need no server to be seen."""

from executor.databases.script import Script


def fault_in_transaction(script: Script) -> str | None:
    """Returns why the script cannot run as one transaction, or None if it can."""
    for statement in script.body:
        if statement.is_concurrent or statement.starts("VACUUM"):
            return f"line {statement.line} cannot run in a transaction; set `transaction: false`"
    if len(begins := [statement for statement in script.statements if statement.begins]) > 1:
        return (
            f"line {begins[1].line} begins a second transaction; make it a step, or set `transaction: false`"
        )
    return None if script.body else "has no statement"


def fault_with_done_when(script: Script) -> str | None:
    acting = [block for block in script.blocks if not block[0].sets_the_session and not block[0].index]
    if len(acting) > 1:
        return (
            f"line {acting[1][0].line} is a second statement, and `done_when` speaks of one; make it a step"
        )
    return None


def fault_in_query(script: Script) -> str | None:
    """Returns why the script may not run as a query, which must change nothing."""
    if script.commits_by_itself:
        return "may only read"
    return fault_in_transaction(script)
