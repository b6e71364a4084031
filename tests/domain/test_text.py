import pytest

from executor.domain.text import abridged, plain, split_unfinished

COLOURED = "\x1b[1;31mred\x1b[0m\r\n\x1b]0;title\x07\x1b]8;;x\x1b\\10%\r20%\x1b(B\x00\x9b\u202e\tend"


def test_only_text_tabs_and_line_breaks_stay():
    assert plain(COLOURED) == "red\n10%\n20%\tend"
    assert plain("half \ud83d") == "half ?"


def test_the_result_is_the_same_wherever_the_text_is_split():
    for at in range(len(COLOURED)):
        done, unfinished = split_unfinished(COLOURED[:at])

        assert plain(done) + plain(unfinished + COLOURED[at:]) == plain(COLOURED)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("short", "short"),
        ("a" * 50 + "z" * 50, f"{'a' * 10} … {'z' * 30}"),
        ("".join(f"line {n}\n" for n in range(30)) + "why", "line 0\n…\nline 27\nline 28\nline 29\nwhy"),
    ],
)
def test_a_long_text_keeps_its_beginning_and_more_of_its_end(text, shown):
    assert abridged(text, 43) == shown
