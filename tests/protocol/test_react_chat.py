"""examples/react-chat in Chromium, on the demo agent with a scripted model. It installs from npm."""

import os
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from support.browser import browser, page  # noqa: F401
from support.model import Hold, Reply, call
from support.server import until

pytestmark = [pytest.mark.optin, pytest.mark.timeout(600)]

EXAMPLE = Path(__file__).parents[2] / "examples" / "react-chat"


@pytest.fixture(scope="module")
def demo(serve_module, protocol_model):
    return serve_module(env={"OPENAI_BASE_URL": protocol_model.url, "OPENAI_API_KEY": "unused"})


@pytest.fixture(scope="module")
def site(demo, tmp_path_factory):
    if shutil.which("npm") is None:
        pytest.skip("npm is not on PATH")
    folder = tmp_path_factory.mktemp("react-chat")
    shutil.copytree(
        EXAMPLE, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("node_modules", "dist")
    )
    for command in (["install", "--no-audit", "--no-fund", "--prefer-offline"], ["run", "build"]):
        subprocess.run(
            ["npm", *command], cwd=folder, env={**os.environ, "VITE_API_URL": demo.url}, check=True
        )
    handler = partial(SimpleHTTPRequestHandler, directory=folder / "dist")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as files:
        threading.Thread(target=files.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{files.server_port}"
        files.shutdown()


class Chat:
    def __init__(self, tab):
        self.page = tab

    @property
    def thread(self):
        return parse_qs(urlsplit(self.page.url).query)["thread"][0]

    def send(self, text):
        self.page.get_by_label("Message").fill(text)
        self.press("Send")

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def shows(self, status, *answers):
        from playwright.sync_api import expect

        if answers:
            expect(self.page.locator(".bubble.ai")).to_have_text(list(answers))
        expect(self.page.get_by_role("status")).to_have_text(status)
        expect(self.page.get_by_role("alert")).to_have_text([])


@pytest.fixture(params=["", "transport=websocket", "hook=older"], ids=["sse", "websocket", "older hook"])
def chat(request, site, page):  # noqa: F811
    page.goto(f"{site}/?{request.param}")
    return Chat(page)


def test_an_answer_streams_and_goes_on_after_a_reload(chat, model):
    first, second = Hold(), Hold()
    script = model.script(Reply("Hello <b>there</b>", hold=first), Reply("Still going strong", hold=second))
    chat.send(script.prompt)
    chat.shows("Working", "Hello")
    first.release()
    chat.shows("Ready", "Hello <b>there</b>")

    chat.send("And then?")
    chat.shows("Working", "Hello <b>there</b>", "Still")
    chat.page.reload()
    chat.shows("Working", "Hello <b>there</b>", "Still")
    second.release()
    chat.shows("Ready", "Hello <b>there</b>", "Still going strong")


def test_a_reply_that_breaks_off_gives_way_to_the_next_try(chat, model):
    hold = Hold()
    chat.send(model.script(Reply("Half an", hold=hold, drop=True), "A whole answer").prompt)
    chat.shows("Working", "Half")
    hold.release()
    chat.shows("Ready", "A whole answer")


def test_approvals_wait_through_a_reload_and_then_run(chat, demo, model):
    script = model.script()
    titles = [f"{script.prompt} {number}" for number in (1, 2)]
    script.add(*[call("notes__add_note", title=title, text="x") for title in titles])
    script.add(*[call("notes__delete_note", title=title) for title in titles], "Both are gone")
    chat.send(script.prompt)
    chat.shows("Waiting for you")
    chat.page.reload()
    for title in titles:
        chat.page.locator(".question", has_text=title).get_by_role("button", name="Approve").click()
    chat.shows("Ready", "Both are gone")
    results = [message["status"] for message in demo.messages(chat.thread) if message["type"] == "tool"]
    assert results == ["success"] * 4


@pytest.mark.parametrize("reload", [False, True], ids=["at once", "after a reload"])
def test_stop_cancels_the_run_and_the_next_message_works(chat, demo, model, reload):
    hold = Hold()
    chat.send(model.script(Reply("Never ending", hold=hold), "Back again").prompt)
    chat.shows("Working", "Never")
    if reload:
        chat.page.reload()
        chat.shows("Working", "Never")
    chat.press("Stop")
    until(lambda: demo.get(f"/threads/{chat.thread}/runs")[0]["status"] == "interrupted")
    hold.release()
    # The older hook reads the state as it cancels, maybe before the words so far are stored.
    chat.shows("Ready", *([] if "older" in chat.page.url else ["Never"]))
    chat.send("Are you there?")
    chat.shows("Ready", "Never", "Back again")
