import csv
import io

import pytest

from executor.domain.csv_text import csv_text


def cell(value):
    return list(csv.reader(io.StringIO(csv_text(["a", "b"], [["x", value]]))))[1][1]


@pytest.mark.parametrize("text", ["=cmd", "+1+1", "-2+3", "@SUM(A1)", "  =1", "\uff1d1"])
def test_a_formula_stays_text(text):
    assert cell(text) == f"'{text}"


@pytest.mark.parametrize(
    ("text", "written"), [("\t=1", "'\t'=1"), ("\r=1", "'\n'=1"), ("\0=1", "'=1"), ("a;=1", "a;'=1")]
)
def test_so_does_one_that_another_separator_would_uncover(text, written):
    assert cell(text) == written


@pytest.mark.parametrize("value", ["007", "1.10", "eu-1", "a=b", 'say "hi", then\ngo', "é", -5])
def test_anything_else_is_left_as_it_is(value):
    assert cell(value) == str(value)
