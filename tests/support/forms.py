"""Reads a confirmation page's form, as a browser would send it."""

import re
from html import unescape


def hidden_fields(answer):
    assert answer.status_code in (200, 409), answer.text
    found = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', answer.text)
    return {name: unescape(value) for name, value in found}
