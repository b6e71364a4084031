"""Saves pictures of the dashboard."""

from tests.support.docs import ROOT

DESK, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 720}
_SMALL_PHONE = {"width": 320, "height": 640}
# Names the elements that reach past the right edge, except those inside a box that scrolls or clips them.
_OFF_SCREEN = """() => [...document.querySelectorAll("body *")].filter((element) => {
  for (let box = element.parentElement; box; box = box.parentElement)
    if (getComputedStyle(box).overflowX !== "visible") return false;
  return element.getBoundingClientRect().right > innerWidth + 0.5;
}).slice(0, 5).map((element) => element.outerHTML.slice(0, 100))"""


def photograph(page, name):
    """Saves the page in light, in dark and on phones, and checks that it never scrolls sideways."""
    photograph_with_large_text(page, name)
    variants = {"phone": (PHONE, "light"), "dark": (DESK, "dark"), "light": (DESK, "light")}
    for variant, (size, scheme) in variants.items():
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        page.screenshot(
            path=ROOT / f"build/screenshots/{name}-{variant}.png", full_page=True, caret="initial"
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], (name, variant)


def photograph_with_large_text(page, name):
    """Saves the page at 320 pixels with text at 200%, and checks that it does not scroll sideways."""
    page.set_viewport_size(_SMALL_PHONE)
    page.emulate_media(color_scheme="light")
    page.evaluate("document.documentElement.style.fontSize = '200%'")
    page.screenshot(path=ROOT / f"build/screenshots/{name}-large-text.png", full_page=True, caret="initial")
    width, off_screen = page.evaluate("document.documentElement.scrollWidth"), page.evaluate(_OFF_SCREEN)
    page.evaluate("document.documentElement.style.fontSize = ''")
    assert width <= _SMALL_PHONE["width"], (name, "large text", off_screen)
