"""Signing in and out, with several tabs of one browser."""

from tests.support.web import Visitor


def test_an_old_tab_signs_out_and_no_session_of_that_browser_stays_open(api, visitor):
    old_tab, first = visitor.csrf("/"), visitor.session.cookies["executor_session"]
    assert visitor.post("/sign-in", token=api.token, csrf=old_tab).status_code == 303
    second = visitor.session.cookies["executor_session"]

    assert visitor.post("/freezes/add", name="f", reason="r", csrf=old_tab).status_code == 403
    assert visitor.post("/sign-out", csrf=old_tab).status_code == 303

    for session in (first, second):
        assert visitor.get("/", cookies={"executor_session": session}).headers["Location"] == "/sign-in"


def test_a_form_from_elsewhere_cannot_sign_out(api, visitor):
    for forged in [
        {"csrf": None},
        {"csrf": Visitor(api.url, api.token).csrf()},
        {"headers": {"Sec-Fetch-Site": "cross-site"}},
    ]:
        assert visitor.post("/sign-out", **forged).status_code == 403
    assert "No plans yet" in visitor.text("/")
