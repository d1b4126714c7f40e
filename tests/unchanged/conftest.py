from importlib.metadata import version

import pytest

from desk.driver import Case, clerk
from support.model import ScriptedModel
from unchanged.hosting import IN_TURN, PARALLEL, files


@pytest.fixture(scope="package")
def model():
    with ScriptedModel(clerk) as scripted:
        yield scripted


@pytest.fixture(scope="package")
def server(serve_session, model):
    started = serve_session(files(), env={"TEST_MODEL_URL": model.url})
    yield started
    started.stop()


@pytest.fixture(scope="package")
def shapes():
    # The adapter, through which the project loads its own MCP tools, needs mcp 1.
    return [name for name in [*PARALLEL, *IN_TURN] if name != "own_mcp" or version("mcp").startswith("1.")]


@pytest.fixture
def case(server, graph, shapes):
    if graph == "own_mcp" and graph not in shapes:
        pytest.skip("the adapter needs mcp 1")
    return Case(server, graph)
