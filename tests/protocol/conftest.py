from pathlib import Path

import pytest

from protocol.listener import ANN, Thread
from support.model import ScriptedModel

PROJECT = {path.name: path for path in (Path(__file__).parent / "project").glob("*.*")}


@pytest.fixture(scope="session")
def protocol_model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture(scope="session")
def protocol_servers(serve_session, protocol_model):
    env = {"TEST_MODEL_URL": protocol_model.url, "THREADKEEP_POOL_SIZE": "4"}
    first = serve_session(PROJECT, env=env, start=False).launch()
    second = serve_session(like=first, args=["--role", "api"], start=False).launch()
    for one in (first, second):
        one.wait_until_serving().http.headers.update(ANN)
    return first, second


@pytest.fixture
def model(protocol_model):
    return protocol_model


@pytest.fixture
def server(protocol_servers):
    return protocol_servers[0]


@pytest.fixture
def replica(protocol_servers):
    """It executes nothing, so it knows of runs only through the database."""
    return protocol_servers[1]


@pytest.fixture
def thread(server):
    return Thread(server)
