"""Keeps empty values out of names. With an empty NAME, `/indexes/NAME` would mean all the indexes."""

from collections.abc import Iterable
from typing import Any

from jinja2 import TemplateRuntimeError, nodes
from jinja2.visitor import NodeTransformer

from executor.domain.values import is_blank
from executor.templates.derivation import RECORD
from executor.templates.sandbox import apply_filter

FILLED = "#filled"
_DEFAULT = ("default", "d")
_DATA = ("tenant", "vars", "steps")
_NO_NAMES = (nodes.Const, nodes.TemplateData, nodes.Compare, nodes.Test, nodes.Not, nodes.Slice)
# These nodes only pass on their parts, so it is enough to require the parts.
_PASSING_ON = (nodes.CondExpr, nodes.Concat, nodes.Add, nodes.Mod, nodes.List, nodes.Tuple, nodes.Helper)


class EmptyValue(TemplateRuntimeError):
    def __init__(self, spelling: str) -> None:
        hint = f"if it may be, write `{spelling} or ''`, or give another value after `or`"
        super().__init__(f"{spelling} is empty where a name is needed; {hint}" if spelling else _NO_SPELLING)


_NO_SPELLING = "the expression is empty where a name is needed; if it may be, end it with `or ''`"


def filled(value: Any, spelling: str) -> Any:
    parts = value if isinstance(value, list | tuple) else [value]
    if not parts or any(map(is_blank, parts)):
        raise EmptyValue(spelling)
    return value


class RequireValues(NodeTransformer):
    """Makes each value that goes into the result fail if it is empty, unless the template itself says ''."""

    def visit_Output(self, node: nodes.Output) -> nodes.Output:
        node.nodes = [_required(part, printed=True) for part in node.nodes]
        return node

    def visit_Assign(self, node: nodes.Assign) -> nodes.Assign:
        _require_other_inputs(node.node, printed=False)
        return node

    def visit_With(self, node: nodes.With) -> nodes.Node:
        for value in node.values:
            _require_other_inputs(value, printed=False)
        return self.generic_visit(node)


def _required(node: Any, *, printed: bool) -> Any:
    """Wraps the node so that it fails if it is empty.

    Its inputs are required too, because the hash of an empty value is not a valid name either. The template's
    own variables may be empty until they are `printed`.
    """
    if node is None or isinstance(node, _NO_NAMES):
        return node
    spelling, may_be_empty = _spelling(node), _may_be_empty(node)
    reads_data = spelling.startswith(_DATA) or any(name.name in _DATA for name in node.find_all(nodes.Name))
    if not spelling:
        _require_inputs(node, printed=printed)
    only_passes_on = isinstance(node, _PASSING_ON) or (isinstance(node, nodes.Filter) and node.name == RECORD)
    if only_passes_on or may_be_empty or not (printed or reads_data):
        return node
    return apply_filter(FILLED, node, spelling)


def _require_inputs(node: Any, *, printed: bool) -> None:
    match node:
        case nodes.Or() | nodes.And():
            _require_other_inputs(node.left, printed=printed)
            node.right = _required(node.right, printed=printed)
        case nodes.Filter(name=name) if name in _DEFAULT:
            _require_other_inputs(node, printed=printed)
        case nodes.Call(node=function):
            _require_fields(node, ("args", "kwargs"), printed=printed)
            if isinstance(function, nodes.Getattr):
                _require_inputs(function, printed=printed)
        case _:
            _require_fields(node, [name for name in node.fields if name != "test"], printed=printed)


def _require_other_inputs(node: Any, *, printed: bool) -> None:
    """Requires a node's inputs, except the value that it only looks up or filters, which has a fallback."""
    if isinstance(node, nodes.Filter | nodes.Call | nodes.Getattr | nodes.Getitem):
        _require_fields(node, [name for name in node.fields if name != "node"], printed=printed)
        _require_other_inputs(node.node, printed=printed)
    elif isinstance(node, nodes.Or):
        _require_other_inputs(node.left, printed=printed)
        _require_other_inputs(node.right, printed=printed)
    elif node is not None and not isinstance(node, _NO_NAMES):
        _require_inputs(node, printed=printed)


def _require_fields(node: nodes.Node, names: Iterable[str], *, printed: bool) -> None:
    for name in names:
        if isinstance(value := getattr(node, name), list):
            setattr(node, name, [_required(item, printed=printed) for item in value])
        elif isinstance(value, nodes.Node):
            setattr(node, name, _required(value, printed=printed))


def _may_be_empty(node: nodes.Node | None) -> bool:
    match node:
        case None:
            return True
        case nodes.Const(value=value):
            return is_blank(value)
        case nodes.List(items=[]):
            return True
        case nodes.CondExpr():
            return _may_be_empty(node.expr1) or _may_be_empty(node.expr2)
        case nodes.Or() | nodes.And():
            return _may_be_empty(node.right)
        case nodes.Filter(name=name) if name in _DEFAULT:
            return _may_be_empty(node.args[0] if node.args else next((k.value for k in node.kwargs), None))
        case nodes.Filter(node=owner) | nodes.Call(node=nodes.Getattr(node=owner)):
            return _may_be_empty(owner)
    return False


def _spelling(node: nodes.Node | None) -> str:
    """Returns the text of a name with its fields, such as `tenant.old_index`, or '' for anything else."""
    match node:
        case nodes.Name(name=name):
            return name
        case nodes.Getattr(node=owner, attr=key):
            return (path := _spelling(owner)) and f"{path}.{key}"
        case nodes.Getitem(node=owner, arg=nodes.Const(value=key)):
            return (path := _spelling(owner)) and f"{path}[{key!r}]"
    return ""
