from pathlib import Path

import pytest
from langgraph_sdk import get_sync_client

from support.model import ScriptedModel

PROJECT = {path.name: path for path in (Path(__file__).parent / "project").glob("*.*")}


@pytest.fixture(scope="package")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="package")
def server(serve_session, model):
    """Its own helpers call as Ann."""
    server = serve_session(PROJECT, env={"MODEL_URL": model.url, "THREADKEEP_SWEEP_INTERVAL": "200ms"})
    server.http.headers["x-api-key"] = "ann-key"
    yield server
    server.stop()


def _sdk_fixture(name):
    @pytest.fixture(scope="package", name=name)
    def client(server):
        with get_sync_client(url=server.url, api_key=f"{name}-key") as client:
            yield client

    return client


ann, bob, root = map(_sdk_fixture, ("ann", "bob", "root"))
