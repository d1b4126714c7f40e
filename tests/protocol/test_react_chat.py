"""examples/react-chat in Chromium, on the demo agent with a scripted model. It installs from npm."""

import json
import os
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from support.browser import browser, page  # noqa: F401
from support.model import Hold, Reply, call
from support.server import until
from threadkeep.demo.notes_project import DEMO_FILE

pytestmark = [pytest.mark.optin, pytest.mark.timeout(600)]

EXAMPLE = Path(__file__).parents[2] / "examples" / "react-chat"


@pytest.fixture(scope="module")
def demo(serve_module, protocol_model):
    """The demo, with the `on_message` that `threadkeep init` writes."""
    project = yaml.safe_load(DEMO_FILE.read_text()) | {"approvals": {"on_message": "wait"}}
    project["agents"]["notes"]["model"] = {"name": "scripted", "base_url": protocol_model.url, "api_key": "x"}
    env = {"PYTHON": sys.executable, "NOTES_FILE": "notes.db"}
    return serve_module({"threadkeep.yaml": json.dumps(project)}, env=env)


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


def deletion(chat, model, *then):
    """Has the page wait for one approval."""
    script = model.script()
    title = script.prompt
    script.add(call("notes__add_note", title=title, text="x"), call("notes__delete_note", title=title), *then)
    chat.send(script.prompt)
    chat.shows("Waiting for you")
    return script


@pytest.mark.parametrize("then", ["approve", "reload and approve", "someone else approves"])
def test_a_message_waits_behind_an_approval_which_can_still_be_decided(chat, demo, model, then):
    deletion(chat, model, "Gone", "No news")
    chat.send("Any news?")
    chat.page.get_by_text("after the decision").wait_for()
    if "reload" in then:
        chat.page.reload()
        chat.page.get_by_text("after the decision").wait_for()
    assert chat.page.get_by_text("Any news?").count() == chat.page.locator(".question").count() == 1
    if "else" in then:
        demo.resume(chat.thread, {"type": "approve"}).raise_for_status()
    else:
        chat.press("Approve")
    chat.shows("Ready", "Gone", "No news")
    assert chat.page.get_by_text("Any news?").count() == 1


def test_stop_takes_back_a_waiting_message_and_leaves_the_approval(chat, demo, model):
    deletion(chat, model, "Gone")
    chat.send("Never mind")
    chat.page.get_by_text("after the decision").wait_for()
    chat.press("Stop")
    until(lambda: demo.get(f"/threads/{chat.thread}/runs")[0]["status"] == "interrupted")
    chat.press("Approve")
    chat.shows("Ready", "Gone")
    assert "Never mind" not in json.dumps(demo.messages(chat.thread))


def test_an_answer_names_the_approval_that_was_shown(chat, demo, model):
    deletion(chat, model)
    chat.page.route("**/approvals?*", lambda route: route.abort())
    [shown] = demo.get("/approvals", thread_id=chat.thread)
    # A new entry for the same interrupt, as when an answer's run is cancelled before it starts.
    demo.sql("UPDATE approvals SET approval_id = DEFAULT WHERE thread_id = %s", [chat.thread])
    chat.press("Approve")
    chat.page.get_by_role("alert").get_by_text(
        f"Approval {shown['approval_id']} is not the pending"
    ).wait_for()


def test_each_message_has_a_key_of_its_own(chat, demo, model):
    script = model.script("One", "Two", "Three")
    for count, text in enumerate([script.prompt, "Again", "Again"], 1):
        chat.send(text)
        chat.shows("Ready", *["One", "Two", "Three"][:count])
    keys = demo.sql("SELECT idempotency_key FROM runs WHERE thread_id = %s", [chat.thread])
    assert len({key for [key] in keys if key}) == 3


@pytest.mark.parametrize("chat", ["", "hook=older"], indirect=True, ids=["sse", "older hook"])
@pytest.mark.parametrize("is_first", [True, False], ids=["first", "later"])
def test_a_message_whose_reply_was_lost_is_sent_again_and_runs_once(chat, demo, model, is_first):
    answers = ["One"] if is_first else ["One", "Two"]
    script = model.script(*answers)
    if not is_first:
        chat.send(script.prompt)
        chat.shows("Ready", "One")

    def lose_the_reply(route):
        route.fetch()
        route.abort()

    chat.page.route(lambda url: url.endswith(("/commands", "/runs/stream")), lose_the_reply, times=1)
    chat.send(script.prompt if is_first else "More")
    chat.page.get_by_role("button", name="Send again").wait_for()
    until(lambda: demo.get(f"/threads/{chat.thread}")["status"] == "idle")
    chat.press("Send again")
    chat.shows("Ready", *answers)
    assert len(demo.get(f"/threads/{chat.thread}/runs")) == len(answers)
