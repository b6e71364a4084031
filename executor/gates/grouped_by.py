"""Finds the labels that a query's `by (...)` promises on every series of its answer."""

import promql_parser as ast

# These pick series out of each group, and leave their labels alone.
_PICKING = ("topk", "bottomk", "limitk", "limit_ratio")
_WITHOUT_LABELS = ("scalar", "absent", "absent_over_time")


def grouped_by(node: ast.Expr) -> frozenset[str]:
    """Returns no labels for an expression that groups by none, or that keeps those of its selectors."""
    match node:
        case ast.AggregateExpr():
            return _of_aggregate(node)
        case ast.BinaryExpr():
            return _of_operator(node)
        case ast.Call():
            return _of_call(node)
        case ast.ParenExpr() | ast.UnaryExpr() | ast.SubqueryExpr():
            return grouped_by(node.expr)
    return frozenset()


def _of_aggregate(node: ast.AggregateExpr) -> frozenset[str]:
    if str(node.op) in _PICKING:
        return grouped_by(node.expr)
    if node.modifier is None:
        return frozenset()
    listed = frozenset(node.modifier.labels)
    return listed if node.modifier.type == ast.AggModifierType.By else grouped_by(node.expr) - listed


def _of_operator(node: ast.BinaryExpr) -> frozenset[str]:
    left, right, modifier = grouped_by(node.lhs), grouped_by(node.rhs), node.modifier
    if str(node.op) in ("and", "unless"):
        return left
    if str(node.op) == "or":
        return left & right if left and right else left | right
    if modifier is None or modifier.matching is None:
        return left | right
    if modifier.card != ast.VectorMatchCardinality.OneToOne:
        many = left if modifier.card == ast.VectorMatchCardinality.ManyToOne else right
        return many and many.union(modifier.group_labels or ())
    listed = frozenset(modifier.matching.labels)
    return left & listed if modifier.matching.type == ast.LabelModifierType.Include else left - listed


def _of_call(node: ast.Call) -> frozenset[str]:
    name = node.func.name
    if name in _WITHOUT_LABELS:
        return frozenset()
    labels = frozenset[str]().union(*map(grouped_by, node.args))
    if labels and name in ("label_replace", "label_join"):
        return labels | {str(node.args[1])}
    return labels - {"le"} if name.startswith("histogram_") else labels
