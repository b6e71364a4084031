"""Reads YAML or JSON, keeping the line of every value."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from executor.domain import limits
from executor.domain.data import count_values
from executor.domain.source import KeyPath, Source
from executor.domain.values import snake_case
from executor.planfile.files.json_document import parse_json
from executor.planfile.files.scalars import Resolve, resolve_in_plan, resolve_tagged
from executor.planfile.files.text import Unreadable

JSON_LINES = (".jsonl", ".ndjson")
_NO_TAG = "?"
# Finding a problem's line in longer JSON would take gigabytes. The problem is then reported by its key alone.
_LONGEST_LOCATED_JSON = 2 * limits.MIB
# The bytes that each value counts for, on top of its text, when aliases are measured against the file limit.
_VALUE_WEIGHT = 16
# Matches the valid JSON that libyaml rejects: surrogate pairs, and some raw characters. An escaped backslash
# is matched too, so that it is not read as the start of an escape.
_JSON_ONLY = re.compile(r"\\\\|\\u(?i:d[89ab][\da-f]{2})\\u(?i:d[c-f][\da-f]{2})|[\x7f-\x9f\u2028\u2029]")


class _Loader(yaml.CBaseLoader):
    """Leaves untagged values untagged. The stock loader makes them look like values tagged `!!str`."""

    def resolve(self, kind: object, value: object, implicit: object) -> str:
        return _NO_TAG


def parse_document(
    text: str,
    path: Path,
    root: KeyPath = (),
    resolve: Resolve = resolve_in_plan,
    most: int = limits.DATA_VALUES,
    *,
    as_list: bool = False,
) -> Source:
    """Parses YAML or JSON. Raises Unreadable.

    `root` is the key path of the document within a plan. `most` limits the number of its values. With
    `as_list`, several YAML documents are read as one list.
    """
    if count_values(text) > most:
        raise Unreadable(path, _too_many(most))
    # JSON is tried first, because it is faster. If that fails, the YAML parser allows comments, and can say
    # what is wrong and where.
    with suppress(ValueError, RecursionError):
        data = parse_json(text, root, resolve)
        lines = cache(lambda: _compose_for_lines(text, path))
        return Source(
            data,
            lambda key_path: (str(path), lines() and _line_of(lines(), key_path[len(root) :])),
            files=[str(path)],
        )
    if text.count("\n") > most:
        raise Unreadable(path, _too_many(most))
    top = _compose(text, path, most, as_list=as_list)
    source = Source(
        None, lambda key_path: (str(path), _line_of(top, key_path[len(root) :])), files=[str(path)]
    )
    source.data = _build(top, root, source, resolve)
    return source


def _too_many(most: int) -> str:
    return f"has more than the limit of {most:,} values"


def _compose_for_lines(text: str, path: Path) -> Any:
    with suppress(Unreadable):
        return _compose(text, path, limits.DATA_VALUES) if len(text) <= _LONGEST_LOCATED_JSON else None
    return None


def _compose(text: str, path: Path, most: int, *, as_list: bool = False) -> yaml.Node:
    if path.suffix.lower() in (".json", *JSON_LINES):
        text = _JSON_ONLY.sub(_as_yaml_escape, text)
    try:
        _check_limits(text, path, most)
        tops = list(yaml.compose_all(text, _Loader)) if as_list else [yaml.compose(text, _Loader)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise Unreadable(path, _explain(error) + _hint_for(text, line or 0), line) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise Unreadable(path, "contains a control character; save it as plain UTF-8 text", line) from None
    if not (found := [top for top in tops if top and top.value != ""]):
        raise Unreadable(path, "is empty")
    return found[0] if len(found) == 1 else yaml.SequenceNode(_NO_TAG, found, found[0].start_mark)


def _as_yaml_escape(match: re.Match[str]) -> str:
    character = json.loads(f'"{match[0]}"')
    return f"\\U{ord(character):08x}"


def _explain(error: yaml.MarkedYAMLError) -> str:
    if error.problem == "but found another document":
        return "a second YAML document begins here, and a file may contain only one"
    if error.problem == "did not find expected <document start>":
        return "a second value begins here; if the file has one value on each line, end its name in .jsonl"
    message = ", ".join(part for part in (error.problem, error.context) if part)
    mark = error.context_mark
    return f"bad syntax: {message}" + (f" that begins on line {mark.line + 1}" if mark else "")


def _hint_for(text: str, line: int) -> str:
    """Returns a hint for a syntax error that the parser explains badly, such as a tab."""
    for number, content in enumerate(text.split("\n", line)[:line][-2:], max(line - 1, 1)):
        if "\xa0" in content:
            return f"; line {number} has a no-break space"
        if number == line and re.match(" *\t", content):
            return "; YAML is indented with spaces, not tabs"
        if number == line and re.search(r":\s+[*@]", content):
            return "; quote text that starts with * or @"
    return ""


@dataclass(slots=True)
class _OpenCollection:
    anchor: str | None
    size_before: int
    deepest_level: int


def _check_limits(text: str, path: Path, most: int) -> None:
    """Checks size and depth on the parser's events, before anything recurses or expands an alias."""
    # The size and the height of what each anchor names.
    anchors: dict[str | None, tuple[int, int]] = {}
    opened: list[_OpenCollection] = []
    size = repeated = 0
    for count, event in enumerate(yaml.parse(text, Loader=yaml.CBaseLoader)):
        fault, depth = None, len(opened)
        if isinstance(event, yaml.ScalarEvent):
            size += len(event.value) + _VALUE_WEIGHT
            if event.anchor:
                anchors[event.anchor] = (len(event.value) + _VALUE_WEIGHT, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            depth += 1
            opened.append(_OpenCollection(event.anchor, size, depth))
            size += _VALUE_WEIGHT
        elif isinstance(event, yaml.CollectionEndEvent):
            closed = opened.pop()
            depth = closed.deepest_level
            anchors[closed.anchor] = (size - closed.size_before, depth - len(opened))
        elif isinstance(event, yaml.AliasEvent) and event.anchor in anchors:
            weight, height = anchors[event.anchor]
            size, repeated, depth = size + weight, repeated + weight, depth + height
        elif isinstance(event, yaml.AliasEvent):
            fault = f"the alias *{event.anchor} has no anchor before it; quote text that starts with *"
        if opened and depth > opened[-1].deepest_level:
            opened[-1].deepest_level = depth
        if depth > limits.NESTING:
            fault = f"is nested deeper than the limit of {limits.NESTING} levels"
        if repeated > limits.FILE_BYTES:
            fault = f"its aliases expand past the limit of {limits.FILE_BYTES // limits.MIB} MiB"
        if count > 2 * most:
            fault = _too_many(most)
        if fault:
            raise Unreadable(path, fault, event.start_mark.line + 1 if event.start_mark else None)


def _build(node: yaml.Node, path: KeyPath, source: Source, resolve: Resolve) -> Any:
    tag = node.tag.replace("tag:yaml.org,2002:", "!!")
    if isinstance(node, yaml.ScalarNode):
        if tag == _NO_TAG:
            return node.value if node.style else resolve(node.value, path)
        try:
            return resolve_tagged(tag, node.value)
        except ValueError as error:
            source.report(path, str(error))
            return node.value
    if tag not in (_NO_TAG, "!!seq", "!!map"):
        source.report(path, f"the tag {tag} has no meaning here")
    if isinstance(node, yaml.SequenceNode):
        return [_build(item, (*path, index), source, resolve) for index, item in enumerate(node.value)]
    merged: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            source.report(path, 'a value that starts with {{ needs quotes, as in "{{ tenant.id }}"')
            continue
        bases = value.value if isinstance(value, yaml.SequenceNode) else [value]
        if key.value == "<<" and all(isinstance(base, yaml.MappingNode) for base in bases):
            for base in bases:
                merged = {**_build(base, path, source, resolve), **merged}
        elif key.value in own:
            source.report((*path, key.value), "this key is given twice")
        else:
            own[key.value] = _build(value, (*path, key.value), source, resolve)
    return {**merged, **own} if merged else own


def _line_of(node: yaml.Node, path: KeyPath) -> int:
    """Returns the line of the path, or of as much of it as exists. A repeated key gives its last line."""
    line = node.start_mark.line
    for step in path:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            marked = node = node.value[step]
        elif isinstance(node, yaml.MappingNode) and (pairs := list(_pairs_named(node, str(step)))):
            marked, node = pairs[-1]
        else:
            break
        line = marked.start_mark.line
    return int(line) + 1


def _pairs_named(node: yaml.MappingNode, name: str) -> Iterator[tuple[yaml.Node, yaml.Node]]:
    for key, value in node.value:
        if isinstance(key, yaml.ScalarNode) and snake_case(key.value) == snake_case(name):
            yield key, value
