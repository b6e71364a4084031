"""Whatever a template derives from a secret is hidden and sealed as the secret is."""

import json
from base64 import b64encode, encodebytes, urlsafe_b64encode
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from executor.templates.derivation import Watcher
from executor.templates.quoting import Quoting
from executor.templates.render import WATCHER, render
from executor.templates.secrets import MissingSecret, Secrets, secrets_in
from tests.support.plans import plan, stage
from tests.support.target import Reply

PW = "hunter-two>>>???é"
SECRETS = Secrets({"EXECUTOR_SECRET_PW": PW, "EXECUTOR_SECRET_PIN": "4711", "EXECUTOR_SECRET_TINY": "xq"})
NAMED = frozenset({"PW", "PIN"})
SCOPE = {"tenant": {"id": "acme", "host": "db.acme"}, "steps": {}, "secret": SECRETS.get}


def watched(template, quoting=Quoting.NONE):
    """What the template gives, and what it derives."""
    derived = {}
    watcher = Watcher(lambda found: derived.update(dict.fromkeys(found.values, found.secrets)))
    value = render(template, {**SCOPE, WATCHER: watcher}, quoting)
    assert value == render(template, SCOPE, quoting)
    return value, derived


DERIVING = [
    "{{ secret('PW') | upper }}",
    "{{ secret('PW')[2:8] }}",
    "{{ secret('PW')[::-1] }}",
    "{{ secret('PW').split('-')[0].title() }}",
    "{{ secret('PW').encode().hex() }}",
    "{{ (tenant.id ~ ':' ~ secret('PW')) | reverse }}",
    "{{ '%s/%s' % (tenant.id, secret('PW')[:3]) }}",
    "{{ '{}{}'.format(secret('PW')[:3], tenant.host) }}",
    "{{ secret('PW') | map('upper') | join('.') }}",
    "{{ secret('PIN') | int * 3 }}",
    "{{ secret('TINY') | upper }}",
    "{{ secret('P' ~ 'W') | upper if tenant.id else 'none' }}",
    "{{ secret('PW')[:3] }}{{ secret('PW')[4:6] | upper }}",
    "{{ secret('PW')[:2] }}{% if tenant.id %}-{{ secret('PW')[3] }}{% endif %}",
    "{% set a = secret('PW') %}{% set b, c = a.split('-') %}{{ b | upper }}",
    "{% set get = secret %}{{ get('PW') | upper }}",
    "{% set a | upper %}{{ secret('PW') }}{% endset %}{{ a }}",
    "{% with a = secret('PW') %}{{ a.swapcase() }}{% endwith %}",
    "{% for c in secret('PW') %}{{ c }}{{ loop.index }}{% endfor %}",
    "{% for c in secret('PIN') %}{% if c == '1' %}one{% else %}other{% endif %}{% endfor %}",
    "{% for at in range(6) %}{{ secret('PW')[at] | upper }}{% endfor %}",
    "{% set n = namespace(s='') %}{% for c in secret('PW') %}{% set n.s = c ~ n.s %}{% endfor %}{{ n.s }}",
    "{% filter upper %}{{ secret('PW') }}{% endfilter %}",
    "{% macro loud(a) %}{{ a | upper }}{% endmacro %}{{ loud(secret('PW')) }}",
    "{% macro loud() %}{{ caller() | upper }}{% endmacro %}{% call loud() %}{{ secret('PW') }}{% endcall %}",
    "{% if false %}{% block b %}{{ secret('PW') }}{% endblock %}{% endif %}{{ self.b() | upper }}",
]


@pytest.mark.parametrize("template", DERIVING)
@pytest.mark.parametrize("before", ["", "Bearer "])
def test_a_derived_value_is_redacted_and_sealed(template, before):
    value, derived = watched(before + template)
    echo = value.removeprefix(before) if isinstance(value, str) else value

    sealed = SECRETS.seal({"got": echo}, secrets_in(template), derived)

    assert SECRETS.redact(f"{value} is wrong", derived) == f"{before}[secret] is wrong"
    assert sealed["got"][0] == sealed["got"][-1] == "\ue000"
    assert len(str(echo)) < 4 or str(echo) not in sealed["got"]
    assert SECRETS.unseal(sealed) == {"got": echo}


@pytest.mark.parametrize("template", DERIVING)
@pytest.mark.parametrize("quoting", [Quoting.URL, Quoting.PATH, Quoting.GLOB])
def test_a_derived_value_is_redacted_however_its_field_quotes_it(template, quoting):
    value, derived = watched("/a/b/" + template, quoting)

    assert SECRETS.redact(value, derived) == "/a/b/[secret]"


@pytest.mark.parametrize(
    "template",
    [
        "{{ secret('PW') | length }}",
        "{{ secret('PW') | length * 1000 }}",
        "{{ secret('PW') == 'abcd' }}",
        "{{ secret('PW').startswith('h') | string }}",
        "{{ secret('PW')[0] }}",
        "{{ 'staging' if secret('PW') else 'production' }}",
        "{{ [tenant.host, secret('PW')] | first }}",
        "{% set login = {'user': 'admin', 'password': secret('PW')} %}{{ login.user }}",
        "{% if secret('PW') %}{{ tenant.host | upper }}{% endif %}",
    ],
)
def test_what_says_next_to_nothing_of_a_secret_is_shown(template):
    value, derived = watched(template)

    assert SECRETS.redact(f"got {value}", derived) == f"got {value}"


ENCODINGS = [
    lambda data: b64encode(data).decode(),
    lambda data: urlsafe_b64encode(data).decode().rstrip("="),
    lambda data: quote(b64encode(data), safe=""),
    lambda data: json.dumps(b64encode(data).decode()).replace("/", r"\/").replace("+", r"\u002B"),
    lambda data: json.dumps(encodebytes(bytes(48) + data).decode()),
]


@pytest.mark.parametrize("encode", ENCODINGS)
@pytest.mark.parametrize("user", ["", "a:", "ab:", "abc:"])
@pytest.mark.parametrize("value", [PW, PW.upper()])
def test_base64_is_redacted_and_sealed_at_any_alignment(encode, user, value):
    derived = {PW.upper(): frozenset({"PW"})}
    for after in ("", "!", "!!"):
        text, other = (
            encode(f"{user}{password}{after}".encode()) for password in (value, "#" * len(value.encode()))
        )

        left, right = SECRETS.redact(text, derived).split("[secret]")
        sealed = SECRETS.seal(text, NAMED, derived)

        assert other.startswith(left)
        assert len(right) <= len('%2BE%3D%3D"')
        assert sealed.startswith(f"{left}\ue000")
        assert SECRETS.unseal(sealed) == text


def test_values_that_overlap_leave_nothing_over():
    derived = {"user:hunter": frozenset({"PW"})}

    assert SECRETS.redact(f"<user:{PW}>", derived) == "<[secret]>"
    assert "two" not in SECRETS.seal(f"<user:{PW}>", NAMED, derived)


PARTS = ["\ue000", "e", "f", "=", "4711", "NDcxMQ==", "14133", "HUNTER", "\udc00", "\n"]


@given(st.lists(st.sampled_from(PARTS)).map("".join))
@settings(derandomize=True, database=None, deadline=None, max_examples=200)
def test_sealed_data_reads_back_whole(text):
    derived = {"14133": frozenset({"PIN"}), "HUNTER": NAMED, "HUNTER\udc00": NAMED}
    data = {text: [text, 14133, "14133"]}

    sealed = SECRETS.seal(data, NAMED, derived)

    assert [text for text in ("14133", "HUNTER", "NDcxMQ") if text in str(sealed)] == []
    assert SECRETS.unseal(sealed) == data


def test_a_derived_value_comes_back_only_with_its_secret():
    sealed = SECRETS.seal("HUNTER", NAMED, {"HUNTER": frozenset({"PW"})})

    with pytest.raises(MissingSecret, match="EXECUTOR_SECRET_PW is not set"):
        Secrets({}).unseal(sealed)
    with pytest.raises(MissingSecret, match="EXECUTOR_SECRET_PW has changed"):
        Secrets({"EXECUTOR_SECRET_PW": "another"}).unseal(sealed)


@pytest.mark.parametrize(
    "header", ["{{ secret('CMDB') | upper }}", "{{ vars[secret('CMDB') | upper] }}"], ids=["echo", "template"]
)
def test_the_error_of_a_tenant_url_shows_none(problems, target, monkeypatch, header):
    monkeypatch.setenv("EXECUTOR_SECRET_CMDB", "t0ken")
    target.on("/", Reply(401, b"T0KEN is wrong"))

    (problem,) = problems(plan(tenants={"url": target.url, "headers": {"Authorization": header}}))

    assert "[secret]" in problem
    assert "T0KEN" not in problem


def test_a_diff_shows_none(client, redis, monkeypatch):
    monkeypatch.setenv("EXECUTOR_SECRET_PW", "hunter-two")
    redis.mset({"loud": "HUNTER-TWO", "basic": b64encode(b"me:hunter-two")})
    loud = {"type": "redis_write", "key": "loud", "value": "{{ secret('PW') | upper }}"}

    diff = client.diff(plan(stage("a", loud, {"type": "redis_write", "key": "basic", "value": "x"})))

    assert [change.current for change in diff.tenants[0].changes] == ["[secret]", "bWU6[secret]"]
    assert "hunter" not in diff.model_dump_json().lower()
