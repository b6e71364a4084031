"""Writes a report as one HTML file, which loads nothing and runs no script."""

import hashlib
from base64 import b64encode
from collections.abc import Iterable
from html import escape

from executor.domain.text import plain
from executor.reports.document import Block, Code, Heading, Paragraph, Table, blocks_of, title_of
from executor.reports.views import ReportView

_STYLE = """
body { font: 14px/1.45 system-ui, sans-serif; color: #1b1f24; background: #fff; }
main { max-width: 64rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.6em; overflow-wrap: anywhere; }
h2 { font-size: 1.2em; margin: 1.8em 0 .5em; break-after: avoid; }
div { overflow-x: auto; margin: .8em 0; }
table { border-collapse: collapse; width: 100%; }
th, td { border-bottom: 1px solid #d0d7de; padding: .3em .6em; text-align: left; vertical-align: top; }
th { background: #f3f5f7; }
td { font-variant-numeric: tabular-nums; }
.long { overflow-wrap: anywhere; white-space: pre-wrap; min-width: 12em; }
.short { white-space: nowrap; }
tr { break-inside: avoid; }
pre { font-size: .9em; background: #f3f5f7; padding: .8em; white-space: pre-wrap; overflow-wrap: anywhere; }
.warning { border-left: 4px solid #9a6700; background: #fff8e5; padding: .5em .8em; font-weight: 600; }
@page { margin: 15mm; }
@media print {
  body { font-size: 8.5pt; }
  main { max-width: none; margin: 0; padding: 0; }
  div { overflow: visible; }
  th, td { padding: .3em .4em; }
  .long { min-width: 7em; }
}
"""
_STYLE_DIGEST = b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
CONTENT_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_DIGEST}'; base-uri 'none'; form-action 'none'"
)
# A cell up to the first length stays on one line. One above the second may break inside a word.
_SHORT, _LONG = 19, 40


def as_html(report: ReportView) -> str:
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{CONTENT_POLICY}">',
            f"<title>{_text(title_of(report))}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n<main>",
            *map(_block, blocks_of(report)),
            "</main>\n</body>\n</html>\n",
        ]
    )


def _block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"<h{level}>{_text(text)}</h{level}>"
        case Paragraph(text, is_warning):
            return f'<p class="warning">{_text(text)}</p>' if is_warning else f"<p>{_text(text)}</p>"
        case Table(header, rows):
            head = "".join(f'<th scope="col">{_text(name)}</th>' for name in header)
            body = "".join(map(_row, rows))
            return f"<div><table>\n<thead><tr>{head}</tr></thead>\n<tbody>\n{body}</tbody>\n</table></div>"
        case Code(yaml):
            return f"<pre>{_text(yaml)}</pre>"


def _row(cells: Iterable[str]) -> str:
    return f"<tr>{''.join(map(_cell, cells))}</tr>\n"


def _cell(text: str) -> str:
    kind = ' class="short"' if len(text) <= _SHORT else ' class="long"' if len(text) > _LONG else ""
    return f"<td{kind}>{_text(text)}</td>"


def _text(text: str) -> str:
    return escape(plain(text))
