import io
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import threadkeep.cli
from support.model import Hold, Reply, ScriptedModel
from support.server import clean_env
from threadkeep.cli.entry import main

TEMPLATE = Path(threadkeep.cli.__file__).with_name("template")
KEY = "key-of-ann"
MORE = """
  scripted: {model: {name: m, base_url: "${URL}"}}
graphs: {survey: "./survey.py:graph"}
auth:
  api_keys: [{key: key-of-ann, user: ann}]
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


@pytest.fixture
def chat(server, write, monkeypatch, capsys):
    """Returns the exit code and all that was printed."""

    def chat(*args, typed=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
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
