"""Splits a step's SQL into statements, where psql or the mysql client would."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from executor.databases.statement import Statement
from executor.databases.syntax import SYNTAX, Syntax, Token, check_apart
from executor.settings.databases import Dialect
from executor.templates.sql import take_values
from executor.templates.urls import MARK

_HEAD_TOKENS = 20
_DELIMITER = re.compile(r"delimiter[ \t]+(\S+)", re.IGNORECASE)
# In statements that begin so, quoted text is run as SQL.
_DEFINES_CODE = {
    Dialect.POSTGRES: re.compile(r"DO\b|CREATE (OR REPLACE )?(FUNCTION|PROCEDURE)\b", re.IGNORECASE),
    Dialect.MYSQL: re.compile(r"(PREPARE|EXECUTE IMMEDIATE)\b(?!.* USING)", re.IGNORECASE),
}
# MySQL commits the open transaction before almost any other statement.
_TRANSACTIONAL_IN_MYSQL = (
    r"SELECT|INSERT|UPDATE|DELETE|REPLACE|WITH|DO|SHOW|SAVEPOINT|ROLLBACK|RELEASE|USE|\(|"
    r"(?:CREATE|DROP) TEMPORARY TABLE|SET(?! (?:PASSWORD|STATEMENT|DEFAULT|.*AUTOCOMMIT))"
)

# One statement, or those from a BEGIN to its COMMIT.
Block = tuple[Statement, ...]


@dataclass(frozen=True)
class Script:
    dialect: Dialect
    blocks: tuple[Block, ...]

    @cached_property
    def statements(self) -> list[Statement]:
        return [statement for block in self.blocks for statement in block]

    @cached_property
    def opening(self) -> list[Statement]:
        """The script's own BEGIN and SET TRANSACTION. In a step's transaction, they go first."""
        return [each for each in self.statements if each.begins or each.starts("SET TRANSACTION")]

    @cached_property
    def body(self) -> list[Statement]:
        """The statements that run inside a step's transaction."""
        return [each for each in self.statements if not (each.commits or each in self.opening)]

    @cached_property
    def commits_by_itself(self) -> bool:
        """The script has a statement, such as MySQL's DDL, that would commit the transaction around it."""
        in_mysql = self.dialect is Dialect.MYSQL
        return in_mysql and not all(statement.starts(_TRANSACTIONAL_IN_MYSQL) for statement in self.body)

    def __str__(self) -> str:
        return ";\n".join(statement.text for statement in self.statements)


@lru_cache(maxsize=32)
def parse(marked: str, dialect: Dialect) -> Script:
    """Reads rendered SQL. Raises ValueError, which names the line."""
    blocks, inside = list[list[Statement]](), False
    for statement in _Splitter(marked, SYNTAX[dialect]).statements():
        if fault := _fault_in(statement, inside):
            raise ValueError(f"line {statement.line}: {fault}")
        if not inside:
            blocks.append([])
        blocks[-1].append(statement)
        # While MySQL has tables locked, no receipt can be written.
        locks = dialect is Dialect.MYSQL and statement.starts("LOCK TABLES?")
        inside = (inside or locks or statement.begins) and not (
            statement.commits or statement.starts("UNLOCK")
        )
    if inside:
        raise ValueError(f"line {blocks[-1][0].line}: this has no COMMIT or UNLOCK TABLES")
    if not blocks:
        raise ValueError("has no statement")
    return Script(dialect, tuple(map(tuple, blocks)))


def _fault_in(statement: Statement, inside: bool) -> str | None:
    if statement.abandons:
        return "a transaction can end only with a plain COMMIT"
    if statement.begins and inside:
        return "the transaction before this one has no COMMIT"
    if statement.commits and not inside:
        return "this ends a transaction that has no BEGIN; in MySQL, a stored program needs a DELIMITER line"
    if statement.starts("COPY") and re.search(r"\b(from\s+stdin|to\s+stdout)\b", statement.text, re.I):
        return "COPY has no STDIN or STDOUT here; use INSERT or SELECT"
    if statement.builds_unnamed_index:
        return "give the index a name, so that an interrupted build can be found and done again"
    return None


class _Splitter:
    def __init__(self, marked: str, syntax: Syntax) -> None:
        self._text, values = take_values(marked)
        self._values, self._syntax = iter(values), syntax
        self._position, self._line, self._delimiter = 0, 1, ";"

    def statements(self) -> Iterator[Statement]:
        try:
            while self._position < len(self._text):
                if statement := self._statement():
                    yield statement
        except ValueError as error:
            raise ValueError(f"line {self._line}: {error}") from None

    def _statement(self) -> Statement | None:
        """Reads up to the next delimiter. Returns None if there were only comments."""
        parts, head, line = list[str](), list[str](), self._line
        depth, before, last_word = 0, None, ""
        while self._position < len(self._text):
            if not depth and self._text.startswith(self._delimiter, self._position):
                self._position += len(self._delimiter)
                break
            if not head and self._changes_delimiter():
                continue
            token = self._syntax.token_at(self._text, self._position)
            _check(token, before, is_first=not head)
            is_code = MARK in token.text and bool(_DEFINES_CODE[self._syntax.dialect].match(" ".join(head)))
            text = self._syntax.fill(token, self._values, is_code=is_code)
            if token.kind not in ("space", "comment"):
                line = line if head else self._line
                if len(head) < _HEAD_TOKENS:
                    head.append(text)
                if self._syntax.dialect is Dialect.POSTGRES:
                    depth = _depth_after(token.text.upper(), last_word, depth)
                last_word = token.text.upper()
            if head:
                parts.append(text)
            self._position, before = self._position + len(token.text), token
            self._line += token.text.count("\n")
        return Statement("".join(parts).rstrip(), line, " ".join(head)) if head else None

    def _changes_delimiter(self) -> bool:
        found = self._syntax.dialect is Dialect.MYSQL and _DELIMITER.match(self._text, self._position)
        if found:
            self._delimiter, self._position = found[1], found.end()
        return bool(found)


def _check(token: Token, before: Token | None, *, is_first: bool) -> None:
    check_apart(before, token)
    if token.text == "\\":
        raise ValueError("a backslash command is the client's, and no server runs it")
    if token.kind == "value" and is_first:
        raise ValueError("a statement cannot come from a template's value, which is always quoted")


def _depth_after(word: str, last_word: str, depth: int) -> int:
    """Counts what a semicolon can be inside of: parentheses, and a function's BEGIN ATOMIC ... END."""
    if (
        word == "("
        or (last_word, word) == ("BEGIN", "ATOMIC")
        or (depth and word == "CASE" and last_word != ".")
    ):
        return depth + 1
    return max(depth - 1, 0) if word == ")" or (word == "END" and last_word != ".") else depth
