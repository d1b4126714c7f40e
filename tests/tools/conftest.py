import sys
from pathlib import Path

import pytest

from support.model import ScriptedModel
from tools.driver import Chat

PROJECT = {path.name: path for path in (Path(__file__).parent / "project").glob("*.*")}


@pytest.fixture(scope="package")
def scripted():
    with ScriptedModel() as model:
        yield model


def environment(scripted):
    return {"TEST_MODEL_URL": scripted.url, "TEST_PYTHON": sys.executable}


@pytest.fixture(scope="package")
def shared_server(serve_session, scripted):
    server = serve_session(PROJECT, env=environment(scripted))
    yield server
    server.stop()


@pytest.fixture
def own_server(serve, scripted):
    return serve(PROJECT, env={**environment(scripted), "THREADKEEP_LEASE": "1s"})


@pytest.fixture
def new_chat(scripted, tmp_path_factory):
    chats = []

    def new_chat(server, graph):
        chats.append(Chat(server, scripted, tmp_path_factory.mktemp("chat"), graph))
        return chats[-1]

    yield new_chat
    # A tool left waiting would keep its place under the cap from later tests.
    for chat in chats:
        chat.open_gate()


@pytest.fixture
def graph():
    return "agent"


@pytest.fixture
def chat(shared_server, new_chat, graph):
    return new_chat(shared_server, graph)
