"""Makes text inert: it mentions nobody, links nowhere and has no markup, whichever service shows it.

Escapes would not do. Each service has its own, and some have none for a mention. Zero-width characters would
not do either, because a service may strip them. So each active character becomes one that looks like it.
"""

import re
import unicodedata

_ALWAYS_ACTIVE = str.maketrans(
    {
        "@": "\N{FULLWIDTH COMMERCIAL AT}",
        "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
        ">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
        "[": "(",
        "]": ")",
        "`": "'",
        "*": "\N{ASTERISK OPERATOR}",
        "~": "\N{TILDE OPERATOR}",
        "|": "\N{BROKEN BAR}",
        "\\": "\N{SET MINUS}",
        "$": "\N{FULLWIDTH DOLLAR SIGN}",
    }
)
_DOTS = ".\N{IDEOGRAPHIC FULL STOP}\N{FULLWIDTH FULL STOP}\N{HALFWIDTH IDEOGRAPHIC FULL STOP}"
_ACTIVE_IN_PLACES = (
    # An entity, which could spell any of the characters above.
    (re.compile(r"&(?=#?\w+;)"), "\N{FULLWIDTH AMPERSAND}"),
    # A channel or a hashtag.
    (re.compile(r"#(?=\S)"), "\N{FULLWIDTH NUMBER SIGN}"),
    # Emphasis. Inside a word, as in max_failures, an underscore is none.
    (re.compile(r"(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])"), "\N{FULLWIDTH LOW LINE}"),
    # A function of Teams's cards.
    (re.compile(r"\{(?=\{)"), "{ "),
    # A link's scheme.
    (re.compile(r":(?=//)|(?:(?<=mailto)|(?<=\btel)|(?<=\bsms)):(?=\S)", re.IGNORECASE), "[:]"),
    # An emoji.
    (re.compile(r":(?=[a-z+][\w+-]*:)"), "\N{RATIO}"),
    # Services also make links of bare host names and IP addresses.
    (re.compile(rf"(?<=\S)(?:\.(?=[^\W\d_]{{2}})|[{_DOTS}](?=[A-Za-z]{{2}}))"), "[.]"),
    (re.compile(r"(?<=\d)\.(?=\d{1,3}\.\d{1,3}\.\d)"), "[.]"),
)


def inert(text: str, length: int) -> str:
    """Returns the text on one line, cut to at most `length` characters."""
    words = " ".join(text.split())[: length * 2]
    shown = "".join(character for character in words if unicodedata.category(character)[0] != "C")
    shown = shown.translate(_ALWAYS_ACTIVE)
    for pattern, replacement in _ACTIVE_IN_PLACES:
        shown = pattern.sub(replacement, shown)
    return shown if len(shown) <= length else f"{shown[: length - 1]}…"
