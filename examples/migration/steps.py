"""Defines custom steps that change a tenant's SQLite database."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Annotated

from pydantic import Field

from executor import Step, StepContext, StepError, step

# Identifiers go into SQL unquoted, so only these characters are allowed.
Identifier = Annotated[str, Field(pattern=r"^[a-z_]+$")]


class ColumnStep(Step):
    database: Path
    table: Identifier
    column: Identifier

    def make(self, *, present: bool) -> None:
        """Adds or drops the column. It checks first, because a step can run twice."""
        try:
            with closing(sqlite3.connect(self.database)) as database:
                columns = [row[1] for row in database.execute(f"PRAGMA table_info({self.table})")]
                if (self.column in columns) != present:
                    database.execute(f"ALTER TABLE {self.table} {'ADD' if present else 'DROP'} {self.column}")
        except sqlite3.OperationalError as error:
            raise StepError(str(error), transient="locked" in str(error), code="DATABASE") from error


@step("add_column")
class AddColumn(ColumnStep):
    def run(self, context: StepContext) -> None:
        self.make(present=True)

    def undo(self, context: StepContext) -> None:
        self.make(present=False)


@step("drop_column")
class DropColumn(ColumnStep):
    def run(self, context: StepContext) -> None:
        self.make(present=False)
