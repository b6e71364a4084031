"""Reads the Markdown pages."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)


def blocks(address, language):
    """Returns the code blocks of `page.md`, or of `page.md#anchor` from that heading to the next."""
    page, _, wanted = address.partition("#")
    text = (ROOT / page).read_text()
    return [
        block[2]
        for block in _FENCED.finditer(text)
        if block[1] == language and (not wanted or anchors(text[: block.start()])[-1] == wanted)
    ]


def anchors(text):
    """Returns the anchor of each heading, as GitHub makes them."""
    names = [
        re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in _HEADING.findall(prose(text))
    ]
    return [f"{name}-{n}" if (n := names[:at].count(name)) else name for at, name in enumerate(names)]


def prose(text):
    return _FENCED.sub("", text)
