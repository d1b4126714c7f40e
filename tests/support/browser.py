"""Headless Chromium, driven by Playwright. It needs the extra `browser`, and `chromium` on PATH.

    from support.browser import browser, page  # noqa: F401

    @pytest.mark.optin
    def test_something(page):                   # fails if the page throws an uncaught error
        page.goto(server.url)

CHROMIUM names another program. With BROWSER_REQUIRED set, a missing browser is a failure, not a skip.
"""

import os
import shutil

import pytest

# Without these, Chromium calls home at every start.
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-first-run",
    "--no-proxy-server",
]
_TIMEOUT_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    """For a module only: Playwright keeps an event loop running, under which async tests can't start."""
    give_up = pytest.fail if os.environ.get("BROWSER_REQUIRED") else pytest.skip
    try:
        from playwright import sync_api as playwright
    except ImportError:
        give_up('Playwright is missing. Run: pip install -e ".[browser]"')
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        give_up("Chromium is not on PATH. Install it, or set CHROMIUM.")
    playwright.expect.set_options(timeout=_TIMEOUT_MS)
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=program, args=_QUIET)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1100, "height": 760})
    context.set_default_timeout(_TIMEOUT_MS)
    opened, errors = context.new_page(), []
    opened.on("pageerror", errors.append)
    yield opened
    context.close()
    assert not errors, f"the page threw: {errors}"
