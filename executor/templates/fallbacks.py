"""Makes `tenant.shard or "main"` fall back only from an empty cell, and not from `0` or `NO`."""

from typing import Any

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from executor.domain.cells import is_number, untyped
from executor.templates.sandbox import apply_filter

BOX = "#box"


def boxed(value: Any, in_name: bool) -> list[Any]:
    """Returns `[value]` if there is a value, and otherwise `[]`. So `or` takes even `0` for true."""
    present = (in_name and is_number(value)) or untyped(value)
    return [value] if present else []


class Fallbacks(NodeTransformer):
    """Rewrites each `or` that is a fallback: one in a name, or one that ends in a text or a number.

    In a condition, `or` keeps its logical meaning.
    """

    def __init__(self, in_name: bool) -> None:
        self._in_name = in_name

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> Any:
        match node:
            case nodes.Not():
                return node
            case nodes.Or(right=right) if self._in_name or _is_value(right):
                return nodes.Getitem(
                    self._boxes(node, nodes.List([self.visit(right)])), nodes.Const(0), "load"
                )
            case nodes.If() | nodes.CondExpr() | nodes.For():
                test, node.test = node.test, None
                self.generic_visit(node)
                node.test = test
                return node
        return self.generic_visit(node)

    def _boxes(self, chain: nodes.Or, last: nodes.Expr) -> nodes.Or:
        left = chain.left
        return nodes.Or(
            self._boxes(left, self._box(left.right)) if isinstance(left, nodes.Or) else self._box(left), last
        )

    def _box(self, node: nodes.Expr) -> nodes.Expr:
        return apply_filter(BOX, self.visit(node), self._in_name)


def _is_value(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Const) and not isinstance(node.value, bool)
