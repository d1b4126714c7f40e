import io
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import threadkeep.cli
from support.model import Hold, Reply, ScriptedModel, call
from support.server import clean_env, run_body, until
from threadkeep.cli.entry import main

TEMPLATE = Path(threadkeep.cli.__file__).with_name("template")
KEY = "key-of-ann"
MORE = """
  scripted: {model: {name: m, base_url: "${URL}"}}
  desk:
    model: {name: m, base_url: "${URL}"}
    tools: [./tools.py:delete_note]
    policies: {delete_note: {approval: always, role: finance}}
graphs: {survey: "./survey.py:graph"}
auth:
  api_keys: [{key: key-of-ann, user: ann}, {key: key-of-fay, user: fay, roles: [finance]}]
"""
SURVEY = """
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import interrupt
    from threadkeep.graphs.scope import current_scope

    def paused(state):
        return {"messages": [("ai", f"count={interrupt('How many?') + 1}")]}

    async def live(state):
        colour = await current_scope.get().ask("Which colour?", {"type": "string"}, 60)
        return {"messages": [("ai", f"colour={colour}")]}

    def failing(state):
        raise ValueError("out of paint")

    graph = StateGraph(MessagesState).add_sequence([paused, live, failing]).add_edge(START, "paused")
"""


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def server(serve_module, model):
    """What `init` writes, and a little more."""
    project = (TEMPLATE / "threadkeep.yaml").read_text() + MORE
    files = {"threadkeep.yaml": project, "tools.py": TEMPLATE / "tools.py", "survey.py": SURVEY}
    return serve_module(files, env={"URL": model.url})


class Typist(io.StringIO):
    """Takes each line from a generator, which may do other things meanwhile."""

    def __init__(self, lines):
        super().__init__()
        self._lines = lines

    def readline(self):
        return next((f"{line}\n" for line in self._lines), "")


@pytest.fixture
def ann(server):
    with server.client(**{"x-api-key": KEY}) as client:
        yield client


@pytest.fixture
def thread(ann):
    return ann.post("/threads", json={}).json()["thread_id"]


@pytest.fixture
def chat(server, write, monkeypatch, capsys):
    """Returns the exit code and all that was printed."""

    def chat(*args, typed=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed) if isinstance(typed, str) else Typist(typed))
        with pytest.raises(SystemExit) as caught:
            main(["chat", "--url", server.url, "--api-key", KEY, *args])
        return caught.value.code, "".join(capsys.readouterr())

    return chat


def test_an_approval_can_be_left_pending_and_answered_later(write, chat):
    write("threadkeep.yaml", (TEMPLATE / "threadkeep.yaml").read_bytes())
    _, first = chat(typed="add a note trip: pack\ndelete trip\nn\nkeep it\ndelete trip\n")
    assert first.count('(offline demo model) Added the note "trip".') == 1
    assert first.count('Approval needed: delete_note {"title": "trip"}') == 2
    assert "Reason: keep it" in first and "Deleted" not in first

    typed = 'maybe\ne\n{oops\ne\n{"title": 7}\ne\n{"title": "welcome"}\ndelete trip\ny\n'
    code, second = chat("--thread", first.split()[-1], typed=typed)
    assert "> add a note trip: pack" in second and "That is not JSON" in second
    assert second.count('Deleted the note "welcome".') == 2, "once from the tool, once from the model"
    assert second.count('(offline demo model) Deleted the note "trip".') == 1
    assert code == 0


def test_questions_are_asked_in_place_and_a_failure_is_told(chat):
    code, shown = chat("survey", typed="go\n2\nblue\n")
    for expected in ("How many?", "count=3", "Which colour?", "colour=blue", "ValueError: out of paint"):
        assert shown.count(expected) == 1, shown
    assert code == 1


def test_a_models_text_stays_text_and_ctrl_c_stops_only_the_answer(server, model, tmp_path):
    hold = Hold(after=1)
    script = model.script(Reply("[red]\x1b[2J\u202e! never shown", hold=hold))
    command = [sys.executable, "-m", "threadkeep", "chat", "scripted", "--url", server.url]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        env=clean_env() | {"THREADKEEP_API_KEY": KEY},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        print(script.prompt, file=process.stdin, flush=True)
        shown = ""
        while not shown.endswith("!") and (character := process.stdout.read(1)):
            shown += character
        process.send_signal(signal.SIGINT)
        process.stdin.close()
        rest = process.stdout.read()
    hold.release()
    assert shown.endswith(r"[red]\x1b[2J\u202e!")
    assert "Stopped." in rest and process.returncode == 0
    runs = server.client(**{"x-api-key": KEY}).get(f"/threads/{rest.split()[-1]}/runs").json()
    assert [run["status"] for run in runs] == ["interrupted"]


def test_a_wrong_key_is_explained_and_not_shown(chat):
    code, shown = chat("assistant", "--api-key", "hunter2")
    assert code == 1 and "Give --api-key" in shown and "hunter2" not in shown


def test_a_request_whose_reply_is_lost_is_repeated_and_acts_once(chat, ann, thread, monkeypatch):
    send, seen = httpx.HTTPTransport.handle_request, set()

    def lose_each_first_reply(transport, request):
        response, key = send(transport, request), request.headers.get("idempotency-key")
        if key and key not in seen:
            seen.add(key)
            response.close()
            raise httpx.ReadError("lost")
        return response

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lose_each_first_reply)
    code, shown = chat("assistant", "--thread", thread, typed="hello\nhello\ndelete x\nn\nnot now\n")
    assert (code, len(seen), len(ann.get(f"/threads/{thread}/runs").json())) == (0, 4, 4)
    assert "Reason: not now" in shown and "already decided" not in shown


def test_an_answer_is_not_taken_for_a_question_that_was_asked_again_meanwhile(chat, server, thread):
    def typing():
        yield "delete x"
        # A new entry for the same interrupt, as when an answer's run is cancelled before it starts.
        server.sql("UPDATE approvals SET approval_id = DEFAULT WHERE thread_id = %s", [thread])
        yield "y"

    _, shown = chat("assistant", "--thread", thread, typed=typing())
    assert "is not the pending one" in shown and shown.count("Approval needed") == 2


def test_a_message_that_waits_for_the_users_own_decision_is_answered_after_it(chat, ann, thread):
    ann.post(f"/threads/{thread}/runs/wait", json=run_body("assistant", "delete x"))
    ann.post(f"/threads/{thread}/runs", json=run_body("assistant", "add a note later: yes"))
    _, shown = chat("--thread", thread, typed="n\n\n")
    assert shown.index("Rejected") < shown.index('(offline demo model) Added the note "later".')


def test_a_message_waits_for_someone_elses_decision_and_the_prompt_stays_free(
    chat, server, model, ann, thread
):
    script = model.script(call("delete_note", title="x"), "It is settled.", "No news.")

    def typing():
        yield from (script.prompt, "y", "any news?")
        approval = {"resume": {"type": "reject"}}
        ann.post(f"/threads/{thread}/resume", json=approval, headers={"x-api-key": "key-of-fay"})
        until(lambda: ann.get(f"/threads/{thread}").json()["status"] == "idle")
        yield ""

    code, shown = chat("desk", "--thread", thread, typed=typing())
    assert 'needs the role "finance"' in shown and shown.count("Messages wait for the decision") == 2
    assert (code, shown.count("It is settled."), shown.count("No news.")) == (0, 1, 1)
