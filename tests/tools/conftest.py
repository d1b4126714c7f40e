import sys
from functools import partial
from pathlib import Path

import pytest

from support.model import ScriptedModel
from tools.driver import Chat, signed_in

PROJECT = {path.name: path for path in (Path(__file__).parent / "project").glob("*.*")}


@pytest.fixture(scope="package")
def scripted():
    with ScriptedModel() as model:
        yield model


def started(serve, scripted, **env):
    env |= {"TEST_MODEL_URL": scripted.url, "TEST_PYTHON": sys.executable}
    server = serve(PROJECT, env=env, start=False)
    server.client = partial(server.client, **signed_in("ann"))
    return server.start()


@pytest.fixture(scope="package")
def shared_server(serve_session, scripted):
    server = started(serve_session, scripted)
    yield server
    server.stop()


@pytest.fixture
def own_server(serve, scripted):
    return started(serve, scripted, THREADKEEP_LEASE="1s")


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
