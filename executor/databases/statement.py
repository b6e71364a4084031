"""One SQL statement, and what its first words tell about it."""

import re
from dataclasses import dataclass

_NAME = r'(?:"(?:[^"]|"")*"|[^\s."]+)'
_QUALIFIED = rf"{_NAME}(?: \. {_NAME})*"
_CREATES_INDEX = "CREATE (?:UNIQUE )?INDEX CONCURRENTLY"
_INDEX = (
    rf"{_CREATES_INDEX} (?:IF NOT EXISTS )?(?P<name>{_NAME}) ON (?:ONLY )?(?P<table>{_QUALIFIED})",
    rf"DROP INDEX CONCURRENTLY (?:IF EXISTS )?(?P<name>{_QUALIFIED})",
)
_SETS_THE_SESSION = r"SET(?! (?:LOCAL|TRANSACTION|CONSTRAINTS|PASSWORD|GLOBAL|PERSIST|DEFAULT|STATEMENT)\b)"


@dataclass(frozen=True)
class Index:
    """An index that a statement builds or drops concurrently. The names are as the statement spells them."""

    name: str
    # None if the statement drops the index.
    table: str | None = None


@dataclass(frozen=True)
class Statement:
    text: str
    line: int
    # The first tokens, without comments, and with one space between them.
    head: str

    def starts(self, pattern: str) -> bool:
        return re.match(rf"(?:{pattern})(?!\S)", self.head, re.IGNORECASE) is not None

    @property
    def begins(self) -> bool:
        return self.starts("START TRANSACTION|BEGIN(?! NOT ATOMIC)")

    @property
    def commits(self) -> bool:
        return self.starts("COMMIT|END")

    @property
    def abandons(self) -> bool:
        """The statement ends a transaction in some way other than a plain commit."""
        return self.starts(
            "ABORT|ROLLBACK(?!(?: WORK| TRANSACTION)? TO )|PREPARE TRANSACTION|XA|"
            "(?:COMMIT|END)(?: WORK| TRANSACTION)? (?:AND CHAIN|PREPARED|RELEASE)"
        )

    @property
    def sets_the_session(self) -> bool:
        """The statement changes only its session, and so is run again in a session that goes on after it."""
        return self.starts(
            rf"(?:/\*M?!\d* ?)?{_SETS_THE_SESSION}|RESET(?= \w+$)|USE|PREPARE|"
            r"SELECT (?:pg_catalog \. )?set_config"
        )

    @property
    def is_concurrent(self) -> bool:
        """The statement waits for other transactions, without making the application wait behind it."""
        return self.starts(f'{_CREATES_INDEX}|DROP INDEX CONCURRENTLY|REINDEX [^"]*CONCURRENTLY')

    @property
    def may_commit_in_parts(self) -> bool:
        """Outside a transaction, the statement may have had an effect although it has failed."""
        commits_inside = self.starts("DO") and re.search(r"\bcommit\b", self.text, re.I)
        in_phases = self.starts("(?:REINDEX|ALTER TABLE .* DETACH PARTITION) .*CONCURRENTLY")
        return bool(commits_inside) or in_phases or self.starts("CALL|BEGIN NOT ATOMIC")

    @property
    def index(self) -> Index | None:
        found = (re.match(pattern, self.head, re.IGNORECASE) for pattern in _INDEX)
        return next((Index(**match.groupdict()) for match in found if match), None)

    @property
    def builds_unnamed_index(self) -> bool:
        return self.starts(f"{_CREATES_INDEX} ON")
