import html
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from executor.domain.errors import BadInput
from executor.domain.spec import PlanDefinition
from executor.local.worker import LocalWorker
from executor.templates.secrets import MissingSecret, Secrets, secrets_named
from tests.support.plans import stage

SECRETS = Secrets(
    {"EXECUTOR_SECRET_PIN": "4711", "EXECUTOR_SECRET_USER": "prod", "EXECUTOR_SECRET_EMPTY": ""}
)


def using(template):
    return secrets_named(PlanDefinition(name="n", version="1", stages=[stage("only", when=template)]))


@given(st.lists(st.sampled_from(["\ue000", "n", "0", "4711", "prod", "PIN", "12345678", "\n"])).map("".join))
@settings(derandomize=True, database=None, deadline=None, max_examples=500)
def test_sealed_data_contains_no_secret_and_reads_back_whole(text):
    data = {text: [text, 4711, "4711", 1.5, True, None]}

    sealed = SECRETS.seal(data, using("{{ secret(tenant.id) }}"))

    assert "4711" not in str(sealed)
    assert "prod" not in str(sealed)
    assert SECRETS.unseal(sealed) == data


def test_an_output_depends_only_on_the_secrets_that_its_plan_names():
    sealed = SECRETS.seal(["production", "pin 4711"], using("{{ secret('PIN') }}"))

    assert Secrets({"EXECUTOR_SECRET_PIN": "4711"}).unseal(sealed) == ["production", "pin 4711"]
    with pytest.raises(MissingSecret, match="EXECUTOR_SECRET_PIN has changed"):
        Secrets({"EXECUTOR_SECRET_PIN": "0815"}).unseal(sealed)


def test_what_the_first_release_sealed_still_unseals():
    secrets = Secrets({"EXECUTOR_SECRET_KEY": 'a/b "é"', "EXECUTOR_SECRET_PIN": "4711"})
    sealed = ["\ue000ne1181176PIN\ue000", "\ue000\ue000"]
    sealed += [f"\ue000{form}8b609343KEY\ue000" for form in range(10)]

    assert secrets.unseal(sealed) == [
        *(4711, "\ue000", 'a/b "é"', "a%2Fb%20%22%C3%A9%22", "a%2Fb+%22%C3%A9%22", r"a/b \"\u00e9\""),
        *('a/b "é"', r"a/b \"é\"", "a/b%20%22%C3%A9%22", "a%252Fb%2520%2522%25C3%25A9%2522"),
        *(r"a\/b \"é\"", r"a/b \\\"é\\\""),
    ]


ESCAPES = [json.dumps, quote, quote_plus, repr, ascii, lambda text: json.dumps(text).replace("/", r"\/")]


@pytest.mark.parametrize("secret", ['left/+ "é" right==', "left\nkey\\<right>", "leftright&'"])
def test_a_secret_is_redacted_however_often_it_was_escaped(secret):
    secrets = Secrets({"EXECUTOR_SECRET_IT": secret})
    echoes = [json.dumps(html.escape(secret)), *(json.dumps(escape(escape(secret))) for escape in ESCAPES)]
    echoes += [quote(json.dumps(secret)), json.dumps(quote(secret))]

    assert [text for text in map(secrets.redact, echoes) if "left" in text or "right" in text] == []
    assert secrets.redact("left of right") == "left of right"


def test_a_worker_lacks_a_secret_that_is_empty():
    named = using("{{ secret('EMPTY') ~ secret('PIN') ~ secret('UNSET') }}")

    assert SECRETS.lacking(named) == ["EXECUTOR_SECRET_EMPTY (it is empty)", "EXECUTOR_SECRET_UNSET"]
    with pytest.raises(BadInput, match=r"would lack EXECUTOR_SECRET_PW \(it is empty\)"):
        LocalWorker({"EXECUTOR_SECRET_PW": ""}, []).require({"EXECUTOR_SECRET_PW"})


def test_a_secret_of_several_lines_is_hidden_although_each_line_has_a_prefix():
    lines = ["-----BEGIN KEY-----", "MIIEvQIBADANBgkq", "hkiG9w0BAQEFAASC", "-----END KEY-----"]
    secrets = Secrets({"EXECUTOR_SECRET_KEY": "\n".join(lines)})
    printed = "".join(f"INFO {line}\n" for line in lines)

    assert secrets.redact(printed) == "INFO [secret]\n" * 4
    assert lines[1] not in (sealed := secrets.seal(printed, frozenset(["KEY"])))
    assert secrets.unseal(sealed) == printed


def test_a_secret_that_is_json_is_sealed_although_a_step_has_parsed_it():
    secrets = Secrets({"EXECUTOR_SECRET_KEY": '{"private_key_id": "abc\\u0064efghijklmnop", "n": 1}'})
    parsed = {"private_key_id": "abcdefghijklmnop", "n": 1}

    sealed = secrets.seal(parsed, frozenset(["KEY"]))

    assert (list(sealed), "abcdef" in sealed["private_key_id"]) == (list(parsed), False)
    assert secrets.unseal(sealed) == parsed
