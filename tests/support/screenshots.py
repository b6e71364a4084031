"""Saves pictures of the dashboard."""

from tests.support.docs import ROOT

DESK, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 720}


def photograph(page, name):
    """Saves the page in light, in dark and at a phone's width, and checks that it never scrolls sideways."""
    variants = {"phone": (PHONE, "light"), "dark": (DESK, "dark"), "light": (DESK, "light")}
    for variant, (size, scheme) in variants.items():
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        page.screenshot(
            path=ROOT / f"build/screenshots/{name}-{variant}.png", full_page=True, caret="initial"
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], (name, variant)
