import sys
from pathlib import Path

import pytest

from console.driver import ADMIN, PREFIX, Console
from support.browser import browser, page  # noqa: F401
from support.model import ScriptedModel


@pytest.fixture(scope="session")
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture(scope="session")
def server(serve_session, model):
    files = {path.name: path for path in Path(__file__).with_name("project").glob("*.*")}
    env = {"PYTHON": sys.executable, "OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "unused"}
    started = serve_session(files, env=env)
    started.http.base_url = started.url + PREFIX
    started.http.headers["x-api-key"] = ADMIN
    return started


@pytest.fixture
def phone(browser, server):  # noqa: F811
    """The console on a touch screen. Use it beside `console`, which cleans up."""
    context = browser.new_context(viewport={"width": 390, "height": 844}, has_touch=True, is_mobile=True)
    opened, errors = Console(context.new_page(), server), []
    opened.page.on("pageerror", errors.append)
    yield opened
    context.close()
    assert not errors and not opened.trespasses


@pytest.fixture
def console(page, server):  # noqa: F811
    """Fails if the page asks any other server for anything, or breaks its own security policy."""
    opened = Console(page, server)
    yield opened
    for thread in server.post("/threads/search", {"limit": 1000, "select": ["thread_id"]}):
        server.http.delete(f"/threads/{thread['thread_id']}")
    assert not opened.trespasses
