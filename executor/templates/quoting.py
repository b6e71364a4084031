"""Keeps the values of expressions from changing the shape of the text around them."""

import html
import re
from collections.abc import Callable
from enum import Enum, auto
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from jinja2 import Undefined, nodes
from jinja2.visitor import NodeTransformer
from markupsafe import Markup

from executor.domain.values import json_text
from executor.templates import promql, sql
from executor.templates.derivation import RECORD
from executor.templates.filters import Json, UrlEncoded, in_text
from executor.templates.sandbox import apply_filter
from executor.templates.urls import MARK, assemble_url

QUOTE = "#quote"

_AS_JSON = "put it in quotes, or add `| bool` or `| int(0)` for a boolean or a number"
_JSON_SCALAR = re.compile(r"\s*(true|false|null|-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?)\s*", re.ASCII)
# Begins a marked value that is already JSON. Percent-encoded text never contains this character.
_IS_JSON = "\x01"
_PLANS_OWN = frozenset({"vars", "plan", "firing"})


class Quoting(Enum):
    """The kind of text that a field contains, which decides how values are quoted in it."""

    NONE = auto()
    NAME = auto()
    URL = auto()
    PATH = auto()
    GLOB = auto()
    JSON = auto()
    FORM = auto()
    XML = auto()
    SQL = auto()
    PROMQL = auto()

    @property
    def needs_values(self) -> bool:
        return self in (Quoting.NAME, Quoting.URL, Quoting.PATH, Quoting.GLOB, Quoting.PROMQL)

    @property
    def is_of_query(self) -> bool:
        return self in (Quoting.SQL, Quoting.PROMQL)

    @property
    def is_of_body(self) -> bool:
        return self in (Quoting.JSON, Quoting.FORM, Quoting.XML)

    @classmethod
    def of_body(cls, media_type: str) -> "Quoting":
        if media_type == "application/x-www-form-urlencoded":
            return cls.FORM
        if re.search(r"[/+-](nd)?json(l|lines|-seq|-[\d.]+)?$", media_type):
            return cls.JSON
        return cls.XML if re.search(r"[/+](xml|html)$", media_type) else cls.NONE


def quoted(value: Any, name: str, plans_own: bool = False) -> str:
    """Quotes one value. If that depends on the text around it, only marks the value for `assemble`.

    `plans_own` says that the value comes from the plan alone, and from no tenant.
    """
    quoting, text = Quoting[name], in_text(value)
    # In a query, not even `| safe` lets a value out of its quotes.
    if quoting.is_of_query and not isinstance(value, Undefined):
        return sql.marked(value) if quoting is Quoting.SQL else promql.marked(value, plans_own)
    if isinstance(value, Markup | Undefined):
        return text
    match quoting:
        case Quoting.GLOB:
            return re.sub(r"[*?\[\]\\]", r"\\\g<0>", text)
        case Quoting.FORM:
            return text if isinstance(value, UrlEncoded) else quote_plus(text)
        case Quoting.URL | Quoting.PATH if isinstance(value, UrlEncoded):
            # `urlencode` of a map gives whole parameters. Any other value is decoded, so that it is encoded
            # only once.
            if "=" in text:
                return text
            text = unquote(text)
    is_json = quoting is Quoting.JSON and (isinstance(value, Json) or not isinstance(value, str))
    return MARK + _IS_JSON * is_json + quote(text, safe="") + MARK


def assemble(quoting: Quoting, marked: str) -> str:
    """Turns rendered text into the field's final text, by quoting each marked value for its context."""
    return _ASSEMBLERS.get(quoting, str)(marked)


def spellings(quoting: Quoting, piece: str) -> list[str]:
    """Returns a piece of a quoted field both as it is sent and as the target reads it."""
    if quoting is Quoting.GLOB:
        return [piece, re.sub(r"\\(.)", r"\1", piece)]
    if quoting is Quoting.SQL:
        return sql.spellings(piece)
    if quoting in (Quoting.NONE, Quoting.NAME):
        return []
    read = unquote(sent := piece.replace(MARK, "").replace(_IS_JSON, ""))
    return [html.escape(read) if quoting is Quoting.XML else sent, read]


def _assemble_json(marked: str) -> str:
    parts, in_string = marked.split(MARK), False
    for at, part in enumerate(parts):
        if at % 2 == 0:
            in_string ^= re.sub(r"\\.", "", part, flags=re.DOTALL).count('"') % 2 == 1
            continue
        text = unquote(part.removeprefix(_IS_JSON))
        if in_string:
            parts[at] = json_text(text)[1:-1]
        elif part.startswith(_IS_JSON) or _JSON_SCALAR.fullmatch(text):
            parts[at] = text or "null"
        else:
            raise ValueError(f"the text {text!r} is no JSON value; {_AS_JSON}")
    return "".join(parts)


def _assemble_xml(marked: str) -> str:
    parts, in_cdata = marked.split(MARK), False
    for at, part in enumerate(parts):
        if at % 2 == 0:
            opened, closed = part.rfind("<![CDATA["), part.rfind("]]>")
            in_cdata = in_cdata if opened == closed else opened > closed
        elif in_cdata:
            parts[at] = unquote(part).replace(">", "]]><![CDATA[>")
        else:
            parts[at] = html.escape(unquote(part))
    return "".join(parts)


_ASSEMBLERS: dict[Quoting, Callable[[str], str]] = {
    Quoting.URL: assemble_url,
    Quoting.PATH: assemble_url,
    Quoting.JSON: _assemble_json,
    Quoting.XML: _assemble_xml,
    Quoting.PROMQL: promql.assemble,
}


class SplitLiterals(NodeTransformer):
    """Makes string literals part of the body's own text, so that they are not quoted as values.

    Examples are `{{ 'n=' ~ tenant.n }}` and `{{ ',' if more }}`.
    """

    def visit_Output(self, node: nodes.Output) -> list[nodes.Stmt]:
        if not any(map(_has_literal, node.nodes)):
            return [node]
        return [statement for part in node.nodes for statement in _printing(part)]


def _has_literal(node: nodes.Node | None) -> bool:
    match node:
        case nodes.Const(value=str()):
            return True
        case nodes.Concat(nodes=parts):
            return any(map(_has_literal, parts))
        case nodes.Add(left=one, right=other) | nodes.CondExpr(expr1=one, expr2=other):
            return _has_literal(one) or _has_literal(other)
    return False


def _printing(node: nodes.Expr | None) -> list[nodes.Stmt]:
    match node if _has_literal(node) else None:
        case nodes.Const(value=text):
            return [nodes.Output([nodes.TemplateData(text)])]
        case nodes.Concat(nodes=parts):
            return [statement for part in parts for statement in _printing(part)]
        case nodes.Add(left=one, right=other):
            return _printing(one) + _printing(other)
        case nodes.CondExpr(test=test, expr1=one, expr2=other):
            return [nodes.If(test, _printing(one), [], _printing(other))]
    return [nodes.Output([node])] if node else []


class QuoteValues(NodeTransformer):
    def __init__(self, quoting: Quoting) -> None:
        self._quoting, self._plans_own = quoting, _PLANS_OWN

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> Any:
        if isinstance(node, nodes.Template):
            # A name that the template binds anywhere may hold a tenant's text.
            self._plans_own = _PLANS_OWN - _bound_names(node)
        # What these nodes print becomes a value, which is quoted later, where it is printed.
        if isinstance(node, nodes.AssignBlock | nodes.Macro):
            return node
        quotes_blocks = self._quoting.is_of_body or self._quoting is Quoting.PROMQL
        if isinstance(node, nodes.FilterBlock) and quotes_blocks and node.filter.name != RECORD:
            node.filter = apply_filter(QUOTE, node.filter, self._quoting.name)
            return node
        if not isinstance(node, nodes.Output):
            return self.generic_visit(node)
        node.nodes = [
            part if isinstance(part, nodes.TemplateData) else self._quote(part) for part in node.nodes
        ]
        return node

    def _quote(self, value: nodes.Expr) -> nodes.Expr:
        names = [value, *value.find_all(nodes.Name)]
        plans_own = all(name.name in self._plans_own for name in names if isinstance(name, nodes.Name))
        return apply_filter(QUOTE, value, self._quoting.name, plans_own)


def _bound_names(template: nodes.Template) -> set[str]:
    variables = {name.name for name in template.find_all(nodes.Name) if name.ctx != "load"}
    return variables | {macro.name for macro in template.find_all(nodes.Macro)}
