"""Follows a secret through a template, to learn the values that the template derives from it.

The template's syntax tells which expressions depend on a secret. Each of them gets a filter that records its
value. So for `secret('PW')[2:] | upper`, both the slice and the result are redacted. Lengths, truth values,
and texts of fewer than four characters are not.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from jinja2 import UndefinedError, nodes, pass_context
from jinja2.runtime import Context
from jinja2.visitor import NodeTransformer

from executor.domain.cells import is_number
from executor.domain.values import as_text
from executor.templates.echoes import SHORTEST

# The name of the recording filter, and the variable that has the Recording. No template can spell them.
RECORD, RECORDING = "#record", "#recording"

# The keys that lead from `steps` to what an expression reads, as far as the template spells them out.
OutputPath = tuple[str | int, ...]

# These give a truth value or a size. Redacting those would protect little, and spoil many messages.
_TRUTH_VALUES = (nodes.Compare, nodes.Test, nodes.Not)
_SIZES = ("length", "count", "wordcount")
_COMMON_WORDS = ("true", "false", "none", "null")
_COMPUTED = (nodes.Call, nodes.Filter, nodes.Getattr, nodes.Getitem, nodes.Concat, nodes.BinExpr, nodes.Neg)
# What these nodes print is collected first, and does not go straight into the result.
_BUFFERED = (nodes.AssignBlock, nodes.Macro, nodes.CallBlock, nodes.FilterBlock)
# A loop may build a value bit by bit, so only the last values of an unprinted expression are kept.
_LAST_VALUES = 16


def output_paths(node: nodes.Node) -> Iterator[OutputPath]:
    if (path := _output_path(node)) is not None:
        yield path
    else:
        for child in node.iter_child_nodes():
            yield from output_paths(child)


def _output_path(node: nodes.Node) -> OutputPath | None:
    key: str | int
    match node:
        case nodes.Name(name="steps", ctx="load"):
            return ()
        case nodes.Getattr(node=owner, attr=key) | nodes.Getitem(node=owner, arg=nodes.Const(value=key)):
            path = _output_path(owner)
            return None if path is None else (*path, key)
    return None


def output_at(path: OutputPath, outputs: Any) -> Any:
    """Returns the value at the end of the path. If the path ends in a method, returns its owner."""
    for key in path:
        try:
            # An index into a text counts as reading the whole text.
            outputs = outputs if isinstance(outputs, str) else outputs[key]
        except (LookupError, TypeError, UndefinedError):
            return outputs if hasattr(type(outputs), str(key)) else None
    return outputs


def instrument(tree: nodes.Template, secret_outputs: frozenset[OutputPath]) -> nodes.Template:
    """Makes the template record what it derives from `secret`, and from the outputs at these paths."""
    recorded: nodes.Template = _Recorder(_Taint(tree, secret_outputs)).visit(tree)
    return recorded.set_lineno(1)  # type: ignore[return-value]


class _Taint:
    """Tells which parts of a template depend on a secret. A variable does if any assignment to it does."""

    def __init__(self, tree: nodes.Template, secret_outputs: frozenset[OutputPath]) -> None:
        self._outputs, self._names = secret_outputs, {"secret"}
        while more := set(self._assigned(tree)) - self._names:
            self._names |= more

    def reaches(self, node: nodes.Node) -> bool:
        if (path := _output_path(node)) in self._outputs:
            return True
        match node:
            case nodes.Name(name=name):
                return name in self._names
            case nodes.Filter(name=name) if name in _SIZES:
                return False
        if isinstance(node, _TRUTH_VALUES) or (path is not None and "steps" not in self._names):
            return False
        return any(map(self.reaches, node.iter_child_nodes(exclude=("test",))))

    def is_source(self, node: nodes.Node) -> bool:
        """Tells whether the node is a secret or a secret output itself, which needs no recording."""
        match node:
            case nodes.Call(node=nodes.Name(name="secret")):
                return True
        return _output_path(node) in self._outputs

    def _assigned(self, tree: nodes.Template) -> Iterator[str]:
        for node in tree.find_all(nodes.Stmt):
            match node:
                case nodes.Assign() | nodes.AssignBlock() if self.reaches(node):
                    yield from _names_in([node.target])
                case nodes.For() if self.reaches(node.iter):
                    yield from ("loop", *_names_in([node.target]))
                case nodes.With() if any(map(self.reaches, node.values)):
                    yield from _names_in(node.targets)
                case nodes.Block() if self.reaches(node):
                    yield "self"
                case nodes.Macro() | nodes.CallBlock() if self.reaches(tree):
                    # Any call of the macro may pass it a secret.
                    yield from ("caller", "varargs", "kwargs", *_names_in(node.args))
                    if isinstance(node, nodes.Macro):
                        yield node.name


def _names_in(targets: Iterable[nodes.Node]) -> Iterator[str]:
    for target in targets:
        if isinstance(target, nodes.Name | nodes.NSRef):
            yield target.name
        yield from _names_in(target.iter_child_nodes())


class _Recorder(NodeTransformer):
    def __init__(self, taint: _Taint) -> None:
        self._taint = taint
        self._expressions = self._buffers = 0

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> Any:
        taint = self._taint
        if isinstance(node, nodes.Output):
            node.nodes = [self._printed(part) if taint.reaches(part) else part for part in node.nodes]
            return node
        if isinstance(node, nodes.Expr):
            derived = isinstance(node, _COMPUTED) and taint.reaches(node) and not taint.is_source(node)
            return self._record(self.generic_visit(node)) if derived else self._within(node)
        if isinstance(node, nodes.For):
            as_a_whole = taint.reaches(node.iter)
        else:
            as_a_whole = isinstance(node, nodes.FilterBlock | nodes.CallBlock) and taint.reaches(node)
        buffered = as_a_whole or isinstance(node, _BUFFERED)
        self._buffers += buffered
        self.generic_visit(node)
        self._buffers -= buffered
        if isinstance(node, nodes.CallBlock) and isinstance(call := node.call, nodes.Filter):
            node.call = call.node  # Jinja needs the call itself there.
        return nodes.FilterBlock([node], self._record(None, printed=True)) if as_a_whole else node

    def _within(self, node: nodes.Expr) -> nodes.Node:
        return node if _output_path(node) is not None else self.generic_visit(node)

    def _printed(self, node: nodes.Expr) -> nodes.Expr:
        known = self._taint.is_source(node)
        return self._record(self._within(node), printed=True, known=known)

    def _record(self, node: nodes.Node | None, *, printed: bool = False, known: bool = False) -> nodes.Filter:
        self._expressions += 1
        site = (self._expressions, printed, known, printed and not self._buffers)
        return nodes.Filter(node, RECORD, [nodes.Const(part) for part in site], [], None, None)


@pass_context
def record(
    context: Context, value: Any, expression: int, printed: bool, known: bool, goes_to_result: bool
) -> Any:
    recording: Recording = context[RECORDING]
    if not known:
        (recording.printed if printed else recording.intermediate[expression]).append(value)
    recording.secret_is_next |= goes_to_result
    return value


class Recording:
    """What one rendering of a template reads and derives."""

    def __init__(self, secret: Callable[[str], str]) -> None:
        self._secret = secret
        self.secrets: dict[str, str] = {}
        self.printed: list[Any] = []
        self.intermediate: dict[int, deque[Any]] = defaultdict(lambda: deque(maxlen=_LAST_VALUES))
        # Whether the next piece of the result depends on a secret.
        self.secret_is_next = False

    def secret(self, name: str) -> str:
        self.secrets[name] = self._secret(name)
        return self.secrets[name]

    def join(self, pieces: Iterable[str], spellings: Callable[[str], list[str]]) -> str:
        """Joins the pieces of a result, and records the secret ones.

        `spellings` gives a piece with and without its field's quoting, if the field has any.
        """
        result: list[str] = []
        secret_at: list[int] = []
        for piece in pieces:
            if self.secret_is_next:
                secret_at.append(len(result))
                self.printed += spellings(piece)
            self.secret_is_next = False
            result.append(piece)
        # Pieces that are too short to hide are recorded together, with whatever is between them.
        if any(
            len(text.strip()) < SHORTEST for at in secret_at for text in (result[at], *spellings(result[at]))
        ):
            stretch = "".join(result[secret_at[0] : secret_at[-1] + 1])
            self.printed += spellings(stretch) or [stretch]
        return "".join(result)

    def derived(self, given: Any) -> set[str]:
        """Returns the recorded values as text, except those in `given`, which the template only passed on."""
        values = [*self.printed, *(value for last in self.intermediate.values() for value in last)]
        texts = set(leaves(values))
        for value in values:
            if isinstance(value, dict | list | tuple):
                with suppress(TypeError, ValueError):
                    texts.add(as_text(value))
        # If a secret is itself shorter than SHORTEST, derived values of its length are kept too.
        shortest = min([SHORTEST, *(len(value.strip()) or SHORTEST for value in self.secrets.values())])
        texts = {
            text for text in texts if len(text.strip()) >= shortest and text.lower() not in _COMMON_WORDS
        }
        return texts and texts - set(leaves(given))


def leaves(data: Any) -> Iterator[str]:
    """Yields each text and number in the data, as text. A map's keys are left out."""
    if isinstance(data, dict | list | tuple):
        for item in data.values() if isinstance(data, dict) else data:
            yield from leaves(item)
    elif isinstance(data, bytes):
        yield data.decode(errors="replace")
    elif isinstance(data, str) or is_number(data):
        with suppress(ValueError):  # Python refuses to write out a huge number.
            yield str(data)


@dataclass(frozen=True)
class Derivation:
    values: frozenset[str]
    # The names of the secrets that the values come from. It is empty for a sensitive step's output.
    secrets: frozenset[str]
    # Whether rendering again gives the same values: the template reads no output and uses no randomness.
    repeatable: bool


@dataclass(frozen=True)
class Watcher:
    """Placed among a template's variables, a Watcher is told what the template derives from secrets."""

    learn: Callable[[Derivation], None]
    # Gives the names of the secrets that an output contains, or None if it has nothing to hide.
    held_in: Callable[[Any], frozenset[str] | None] = lambda _: None
