"""A template cannot pass a tenant's text off as the plan's own by binding one of the plan's names."""

import pytest

from executor.templates.quoting import Quoting
from executor.templates.render import RenderError, render

VARIABLES = {"tenant": {"tier": ".*"}, "vars": {"range": "5m"}, "plan": {"name": "p"}}
# Each prints the tenant's tier between the two texts that are put in for `<` and `>`.
BINDINGS = [
    "{% set plan = tenant.tier %}<{{ plan }}>",
    "{% set other, firing = 1, tenant.tier %}<{{ firing }}>",
    "{% set plan %}{{ tenant.tier }}{% endset %}<{{ plan }}>",
    "{% for vars in [tenant.tier] %}<{{ vars }}>{% endfor %}",
    "{% with plan = tenant.tier %}<{{ plan }}>{% endwith %}",
    "{% macro plan() %}{{ tenant.tier }}{% endmacro %}<{{ plan() }}>",
    "{% set plan = namespace() %}{% set plan.tier = tenant.tier %}<{{ plan.tier }}>",
]


def query(binding, before, after):
    return render(binding.replace("<", before).replace(">", after), VARIABLES, Quoting.PROMQL)


@pytest.mark.parametrize("binding", BINDINGS)
def test_a_tenants_text_stays_text_under_any_name(binding):
    assert query(binding, 'x{tier=~"', '"}') == r'x{tier=~"\\.\\*"}'
    with pytest.raises(RenderError, match="must stand inside a PromQL string"):
        query(binding, "x * ", "")


def test_the_plans_other_names_may_still_be_syntax():
    assert query("{% set plan = tenant.tier %}<{{ vars.range }}>", "x[", "]") == "x[5m]"
