"""Forks with an edit, on the graphs of examples/patterns."""

import json
from pathlib import Path

import pytest

from console.driver import ADMIN, PREFIX, expect

pytestmark = pytest.mark.optin

EXAMPLE = Path(__file__).parents[2] / "examples" / "patterns"
SETTINGS = f"""
auth: {{api_keys: [{{key: {ADMIN}, user: admin, roles: [admin]}}]}}
http: {{mount_prefix: {PREFIX}}}
"""


@pytest.fixture(scope="module")
def server(serve_module, model):
    files = {path.name: path for path in EXAMPLE.glob("*.py")}
    files["threadkeep.yaml"] = (EXAMPLE / "threadkeep.yaml").read_text() + SETTINGS
    started = serve_module(files, env={"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "unused"})
    started.http.base_url = started.url + PREFIX
    started.http.headers["x-api-key"] = ADMIN
    return started


def open_editor(console, thread, node):
    page = console.open(f"inspector/{thread}")
    console.steps.filter(has=page.get_by_text(node, exact=True)).click()
    console.click("Fork from here")
    editor = page.get_by_label("Update to the state")
    return editor, json.loads(editor.input_value())


def run_fork(console, server, steps):
    console.click("Run to the end")
    expect(console.page.get_by_role("heading", level=1)).to_contain_text("Fork of")
    expect(console.steps.locator("strong")).to_have_text(steps)
    return server.get(f"/threads/{console.thread}/state")["values"]


def test_after_parallel_searches_a_fork_answers_from_the_edited_passages(console, server, model):
    thread, script = server.thread(), model.script("First.", "Second.", prompt="What about returns?")
    server.wait(thread, "retrieval", {"question": script.prompt})
    editor, state = open_editor(console, thread, "search")
    assert (state["searched"], len(state["passages"])) == (5, 3)

    refusals = {
        '{"searched": "five"}': "searched: Input should be a valid integer",
        '{"pasages": []}': 'The state has no key "pasages". Did you mean "passages"?',
        "[1]": "must be a JSON object",
        "{": "not valid JSON",
    }
    for typed, reason in refusals.items():
        editor.fill(typed)
        console.click("Run to the end")
        expect(console.alert).to_contain_text(reason)
        expect(editor).to_have_value(typed)
    assert server.post("/threads/count") == 1

    editor.fill(json.dumps({**state, "passages": ["No returns."]}))
    values = run_fork(console, server, ["input", "begin", "search", "state edited", "answer"])
    assert (values["searched"], values["passages"], values["answer"]) == (5, ["No returns."], "Second.")


def test_after_a_review_a_fork_publishes_the_edited_draft(console, server, model):
    thread = server.thread()
    server.wait(thread, "review", model.script("A draft.").prompt)
    original = server.resume(thread, {"action": "publish"}).json()["messages"]
    editor, _ = open_editor(console, thread, "review")
    editor.fill(editor.input_value().replace("A draft.", "A better draft."))
    values = run_fork(console, server, ["input", "draft", "review", "state edited", "publish"])
    assert values["messages"][:2] == [original[0], {**original[1], "content": "A better draft."}]
    published = (server.folder / "outbox.jsonl").read_text().splitlines()
    assert [json.loads(line)["text"] for line in published] == ["A draft.", "A better draft."]
