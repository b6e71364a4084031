import pytest

from executor import BadInput
from executor.net.redis_url import normalise


def test_what_follows_an_ampersand_in_a_password_is_not_shown_as_an_option():
    with pytest.raises(BadInput, match="Percent-encode") as refusal:
        normalise("unix:///none.sock?password=abc&Secret9tail")

    assert "Secret9tail" not in str(refusal.value)
