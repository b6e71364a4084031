import pytest

from executor.domain import limits
from tests.support.plan_files import STAGES
from tests.support.plans import NOTHING, plan, stage

ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 20))


def test_a_hundred_thousand_tenants_are_read(read):
    rows = "id,unit\n" + "".join(f"t{number},blue\n" for number in range(100_000))

    checked = read("name: n\nversion: 1\ntenants: t.csv\n" + STAGES, files={"t.csv": rows})

    assert checked.tenants[-1] == {"id": "t99999", "unit": "blue"}


def looped():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: plan(tenants=limits.TENANTS + 1), "more than the limit of 250,000 tenants"),
        (lambda: plan(*(stage(f"s{n}") for n in range(101))), "stages: has more than the limit of 100"),
        (lambda: plan(stage("a", *[NOTHING] * 101)), "steps: has more than the limit of 100"),
        (lambda: plan(tenants=["x" * 257]), "longer than 256 characters"),
        (lambda: plan(tenants=[{"id": "a", "blob": "x" * 70_000}]), "larger than the limit of 64 KiB"),
        (lambda: plan(vars={"blob": "x" * 2**20}), "larger than the limit of 1,024 KiB"),
        (lambda: plan(vars={"loop": looped()}), "nested deeper than the limit of 32"),
        (lambda: "vars: " + "[" * 500, "nested deeper than the limit of 32"),
        (lambda: ALIAS_BOMB, "aliases expand past the limit of 64 MiB"),
        (lambda: "#" * (limits.FILE_BYTES + 1), "larger than the limit of 64 MiB"),
    ],
)
def test_past_a_limit_the_message_names_it(problems, make, message):
    (problem,) = problems(make())

    assert message in problem
