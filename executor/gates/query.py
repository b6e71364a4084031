"""What a PromQL query reads: how far back it reaches, and from which selectors."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from enum import StrEnum
from functools import lru_cache

import promql_parser as ast

from executor.domain.events import Millis
from executor.gates.grouped_by import grouped_by
from executor.templates.promql import QUERY_LENGTH, STRING_OR_COMMENT, TOO_LONG, escaped

# How far back Prometheus looks for an instant selector's sample, unless its operator has changed that.
LOOKBACK: Millis = 300_000
# The label that tells the parts of `ages_query` apart.
AGE_LABEL = "executor_age"

# The parser's time grows with the square of a query's depth, and it cannot be interrupted.
_OPERATORS = 200
_OPERATOR = re.compile(r"[-+*/%^(<>]|[=!]=|\b(?:and|or|unless|atan2)\b", re.IGNORECASE)
_PLACEHOLDER = re.compile(r'"?__string_(\d+)__"?')
_FALLBACK = re.compile(r"\b(?:vector|absent|absent_over_time)\s*\(")
_UNITS = {
    "ms": 1,
    "s": 1000,
    "m": 60_000,
    "h": 3_600_000,
    "d": 86_400_000,
    "w": 604_800_000,
    "y": 31_536_000_000,
}
_AMOUNT = re.compile(r"(\d{1,20}(?:\.\d{1,20})?)(ms|[smhdwy])?")
# Ranges and offsets. An offset may be computed in parentheses.
_REACHING_BACK = re.compile(r"\[[^\]:]*|\boffset\b\s*(?:\([^)]*|\+?[\w.]+)", re.IGNORECASE)
# The parser takes this from another dialect.
_OR_BETWEEN_MATCHERS = re.compile(r'"\s*or\b')
# Prometheus 3 can compute a range, as in `[2 * 5m]`.
_COMPUTED_RANGE = re.compile(r"\[(?=[^\]:]*[-+*/])[-+*/()\s\d.smhdwy]+(?=[\]:])")
# PromQL that Prometheus 2 or 3 takes and the parser does not, each with a stand-in that reads the same data.
_STAND_INS = (
    (re.compile(r"\bholt_winters(?=\s*\()"), "double_exponential_smoothing"),
    (re.compile(r"(?<=[\]}\w])\s*+\b(?:anchored|smoothed)\b(?=\s*(?:\)|$|offset\b))"), ""),
    (re.compile(r"(?<![\w:])\d+(?:_\d+)+"), lambda number: number[0].replace("_", "")),
)


class Age(StrEnum):
    """The kinds of answer that `ages_query` gives. Each is the age of one of a tenant's samples."""

    # The oldest that an instant selector reads.
    CURRENT = "current"
    # The same, for a selector with an offset or in a subquery.
    PAST = "past"
    # The newest of any series of a selector that does not read the present alone.
    NEWEST = "newest"


@dataclass(frozen=True)
class Selector:
    text: str
    is_instant: bool
    # How long before the query's time the selector is first evaluated.
    back: Millis
    # The calls of `label_replace` and `label_join` around it, each as the text before and after its operand.
    relabelled: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Query:
    text: str
    # The query reads nothing older than this, except for the latest sample of each instant selector.
    reach: Millis
    selectors: tuple[Selector, ...]
    # It may give a value although its selectors find nothing, as `... or vector(0)` does.
    has_fallback: bool = False
    # The labels that its `by (...)` leaves on the answer.
    grouped_by: frozenset[str] = frozenset()

    @property
    def reads_instants(self) -> bool:
        return any(selector.is_instant for selector in self.selectors)

    def ages_query(self, label: str, *, newest: bool) -> str:
        """Returns a query for the ages of the samples behind this one, or '' if it has none to ask about.

        An answer never says how old its samples are. Without `newest`, only instant selectors are covered.
        """
        name = label if re.fullmatch(r"[a-zA-Z_]\w*", label, re.ASCII) else f'"{escaped(label)}"'
        parts = dict.fromkeys(part for selector in self.selectors for part in _ages_of(selector, newest))
        return " or ".join(
            f"label_replace({'min' if kind is Age.NEWEST else 'max'} by ({name}) (time() - {times}), "
            f'"{AGE_LABEL}", "{kind} {number}", "", "")'
            for number, (kind, times) in enumerate(parts)
        )


def _ages_of(selector: Selector, newest: bool) -> Iterator[tuple[Age, str]]:
    def times(offset: str = "") -> str:
        text = f"timestamp({selector.text}{offset})"
        for before, after in reversed(selector.relabelled):
            text = before + text + after
        return text

    if selector.is_instant and selector.back <= 0:
        yield Age.CURRENT, times()
        return
    if selector.is_instant:
        yield Age.PAST, times(f" offset {selector.back}ms")
    if newest:
        yield Age.NEWEST, times()


@lru_cache(maxsize=1024)
def read_query(text: str) -> Query:
    """Reads any query. If the parser does not know its dialect, its reach is overestimated."""
    # Strings are set aside, because the parser neither reads nor prints them quite as Prometheus does.
    strings: list[str] = []

    def set_aside(token: re.Match[str]) -> str:
        strings.append(token[0])
        return " " if token[0].startswith("#") else f'"__string_{len(strings) - 1}__"'

    def restored(part: str) -> str:
        return _PLACEHOLDER.sub(lambda found: strings[int(found[1])], part)

    bare = STRING_OR_COMMENT.sub(set_aside, text)
    try:
        with _parser_errors():
            expression = _parse(bare)
            found = list(_selectors_in(expression))
    except ValueError:
        return Query(text, LOOKBACK + sum(map(_millis_in, _REACHING_BACK.findall(bare))), ())
    selectors = [
        replace(
            selector,
            text=restored(selector.text),
            relabelled=tuple((before, restored(after)) for before, after in selector.relabelled),
        )
        for selector, _ in found
        if selector.text
    ]
    labels = frozenset(restored(label).strip("\"'`") for label in grouped_by(expression))
    reach = max([0, *(reach for _, reach in found)])
    return Query(text, reach, tuple(selectors), bool(_FALLBACK.search(bare)), labels - {"__name__"})


def check_size(text: str) -> None:
    """Raises ValueError for a query that is past a limit."""
    if len(text) > QUERY_LENGTH:
        raise ValueError(TOO_LONG)
    if len(_OPERATOR.findall(STRING_OR_COMMENT.sub(" ", text))) > _OPERATORS:
        raise ValueError(f"the query has more than the limit of {_OPERATORS} operators and parentheses")


def flaw_in(text: str) -> str | None:
    """Returns what the parser finds wrong with the query. A server with a dialect of its own may disagree."""

    def readable(token: re.Match[str]) -> str:
        is_raw = token["raw_end"] is not None
        return '"text"' if is_raw or (token["end"] and "\\\\Q" in token[0]) else token[0]

    try:
        with _parser_errors():
            expression = _parse(_COMPUTED_RANGE.sub("[1m", STRING_OR_COMMENT.sub(readable, text)))
    except ValueError as error:
        return str(error)
    while isinstance(expression, ast.ParenExpr):
        expression = expression.expr
    if isinstance(expression, ast.MatrixSelector | ast.SubqueryExpr):
        return "it gives a range vector; put it in a function such as `rate` or `max_over_time`"
    return "it gives a string, and not a number" if isinstance(expression, ast.StringLiteral) else None


@contextmanager
def _parser_errors() -> Iterator[None]:
    """Turns the parser's failures into ValueError. It panics at a huge duration, and that is no Exception."""
    try:
        yield
    except BaseException as error:
        if isinstance(error, OverflowError) or type(error).__name__ == "PanicException":
            raise ValueError(f"it cannot be parsed: {error}") from None
        raise


def _parse(text: str) -> ast.Expr:
    check_size(text)
    for pattern, stand_in in _STAND_INS:
        text = pattern.sub(stand_in, text)
    if _OR_BETWEEN_MATCHERS.search(
        STRING_OR_COMMENT.sub(lambda token: " " if token[0][0] == "#" else '"', text)
    ):
        raise ValueError("Prometheus has no `or` between label matchers")
    return ast.parse(text)


def _selectors_in(expression: ast.Expr) -> Iterator[tuple[Selector, Millis]]:
    """Yields each selector with its reach. One that `@` fixes at a time is a constant, and is left out."""
    # The parser's own `walk` takes seconds on a deep query.
    stack: list[tuple[ast.Expr, Millis, tuple[tuple[str, str], ...]]] = [(expression, 0, ())]
    while stack:
        node, back, relabelled = stack.pop()
        match node:
            case ast.VectorSelector() if not _is_fixed(node):
                back += _millis(node.offset)
                text = _text_of(node)
                yield Selector(text, True, back, relabelled), back if text else back + LOOKBACK
            case ast.MatrixSelector(vector_selector=inner) if not _is_fixed(inner):
                back += _millis(inner.offset)
                yield Selector(_text_of(inner), False, back, relabelled), back + _millis(node.range)
            case ast.SubqueryExpr() if not _is_fixed(node):
                stack.append((node.expr, back + _millis(node.offset) + _millis(node.range), relabelled))
            case ast.Call() if node.func.name in ("label_replace", "label_join"):
                operand, *rest = node.args
                call = (f"{node.func.name}(", f", {', '.join(map(str, rest))})")
                stack.append((operand, back, (*relabelled, call)))
            case _:
                stack += [(operand, back, relabelled) for operand in _operands_of(node)]


def _operands_of(node: ast.Expr) -> list[ast.Expr]:
    match node:
        case ast.Call():
            return list(node.args)
        case ast.BinaryExpr():
            return [node.lhs, node.rhs]
        case ast.AggregateExpr():
            return [node.expr] if node.param is None else [node.expr, node.param]
        case ast.ParenExpr() | ast.UnaryExpr():
            return [node.expr]
    return []


def _is_fixed(node: ast.VectorSelector | ast.SubqueryExpr) -> bool:
    return node.at is not None and node.at.at is not None


def _text_of(selector: ast.VectorSelector) -> str:
    """Returns '' for a selector of several metrics. `timestamp` would drop the names that tell them apart."""
    matchers = [str(matcher) for matcher in selector.matchers.matchers]
    is_one_metric = selector.name or any(matcher.startswith('__name__="') for matcher in matchers)
    return f"{selector.name or ''}{{{','.join(matchers)}}}" if is_one_metric else ""


def _millis(duration: timedelta | None) -> Millis:
    return round(duration.total_seconds() * 1000) if duration else 0


def _millis_in(span: str) -> Millis:
    """Returns the most that a range or an offset comes to. A bare number may be seconds or a factor."""
    amounts = [(float(number), unit) for number, unit in _AMOUNT.findall(span)]
    factors = [max(number, 1) for number, unit in amounts if "*" in span and not unit]
    return round(
        min(sum(number * _UNITS[unit or "s"] for number, unit in amounts) * math.prod(factors), 1e18)
    )
