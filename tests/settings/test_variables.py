"""Variables for a webhook or a Nacos that no setting gives an address."""

from pathlib import Path

import pytest

from executor import BadInput, Client


@pytest.mark.parametrize(
    "variable",
    [
        "EXECUTOR_WEBHOOKS__X__SECRET",
        "EXECUTOR_WEBHOOKS__X__HEADERS__AUTHORIZATION",
        "EXECUTOR_SERVICES__X__NACOS__PASSWORD",
        "EXECUTOR_SERVICES__PORTAL__NACOS__USERNAME",
    ],
)
def test_a_stray_variable_stops_only_a_worker_which_names_it(redis_server, monkeypatch, variable):
    Path("executor.toml").write_text('[services]\nportal = ["127.0.0.1:1"]\n')
    monkeypatch.setenv(variable, "hush")

    with Client() as client:
        assert client.plans() == []
        assert client._settings.services["portal"].addresses == ("http://127.0.0.1:1",)
        with pytest.raises(BadInput, match=f"{variable} .* has no url.*or unset") as refusal:
            client._system.get().webhook_senders()
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize(
    ("file", "variables"),
    [
        ('[webhooks.x]\ntypes = ["Plan*"]', {"WEBHOOKS__X__SECRET": "hush"}),
        ("", {"WEBHOOKS": '{"x": {"secret": "hush"}}'}),
        ("", {"SERVICES__X__NACOS__PASSWORD": "hush", "SERVICES__X__NACOS__GROUP": "EDGE"}),
    ],
)
def test_an_entry_that_lacks_its_url_is_still_an_error(monkeypatch, file, variables):
    Path("executor.toml").write_text(file)
    for name, value in variables.items():
        monkeypatch.setenv(f"EXECUTOR_{name}", value)

    with pytest.raises(BadInput, match="url"):
        Client()
