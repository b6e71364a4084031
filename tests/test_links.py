"""What points at a file or a heading finds it."""

import os
import re
from pathlib import Path

from tests.support.docs import ROOT, anchors, prose

KINDS = {"", ".md", ".py", ".lua", ".html", ".js", ".css", ".toml", ".yml", ".yaml"}


def sources():
    for folder, folders, names in os.walk(ROOT):
        folders[:] = [
            child for child in folders if child == ".ci" or not re.match(r"\.|(build|dist|venv)$", child)
        ]
        yield from (Path(folder, name) for name in names if Path(name).suffix in KINDS)


def resolves(path, anchor):
    return path.exists() and (not anchor or anchor in anchors(path.read_text()))


def test_every_relative_link_resolves():
    links = [
        (page, *found)
        for page in sources()
        if page.suffix == ".md"
        for found in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page.read_text()))
    ]

    assert links
    assert [
        f"{page}: {name}#{anchor}"
        for page, name, anchor in links
        if not resolves(page.parent / name if name else page, anchor)
    ] == []


def test_every_mention_of_a_page_resolves():
    mentions = [
        (source, *found)
        for source in sources()
        for found in re.findall(r"(?<![\w/])(docs/[\w./-]*\w)#?([\w-]*)", source.read_text(errors="replace"))
    ]

    assert mentions
    assert [
        f"{source}: {name}#{anchor}" for source, name, anchor in mentions if not resolves(ROOT / name, anchor)
    ] == []
