"""Secrets in text that arrives in chunks."""

import html
import json
import random
from base64 import b64encode, encodebytes
from urllib.parse import quote

import pytest

from executor.templates.masking import Masker
from executor.templates.secrets import Secrets

TOKEN = 's3cr3t/+ "key"&more'
PEM = f"-----BEGIN KEY-----\n{encodebytes(random.Random(1).randbytes(200)).decode()}-----END KEY-----\n"
SECRETS = Secrets({"EXECUTOR_SECRET_TOKEN": TOKEN, "EXECUTOR_SECRET_PEM": PEM})
ECHOES = {
    "as it is": TOKEN,
    "in a URL": quote(TOKEN),
    "in JSON": json.dumps(TOKEN),
    "in HTML": html.escape(TOKEN),
    "in Base64": b64encode(f"user:{TOKEN}".encode()).decode(),
    "twice": TOKEN * 2,
    "of several lines": PEM,
    "indented": PEM.replace("\n", "\n    "),
}


def masked(*chunks):
    masker = Masker(lambda: SECRETS.all_sought(()))
    return [*map(masker.mask, chunks), masker.mask("", last=True)]


@pytest.mark.parametrize("echo", ECHOES)
def test_a_secret_is_masked_wherever_it_is_split(echo):
    text = f"before {ECHOES[echo]} after\n"
    whole = SECRETS.redact(text)
    splits = [list(text), *([text[:at], text[at:]] for at in range(len(text)))]

    assert "[secret]" in whole
    # The symbols beside a secret in Base64 may share a few bits with it, and be masked separately.
    shown = {"".join(masked(*chunks)).replace("[secret]", "") for chunks in splits}
    assert max(map(len, shown)) <= len(whole.replace("[secret]", "")) + (echo == "in Base64")
    assert all(text.startswith("before ") and text.endswith(" after\n") for text in shown)


@pytest.mark.parametrize("text", ["3 rows\n", "Applying users... ", "50%\n", "----\n"])
def test_text_that_cannot_begin_a_secret_is_passed_on_at_once(text):
    assert masked(text) == [text, ""]


def test_what_only_began_like_a_secret_is_passed_on_later():
    assert masked("the s3c", "tor, and s3") == ["the ", "s3ctor, and ", "s3"]


def test_a_secret_that_was_cut_off_is_masked():
    assert "".join(masked(f"key: {PEM[:100]}")) == "key: [secret]"
