import sys
from pathlib import Path

import pytest

from support.model import ScriptedModel


@pytest.fixture(scope="session")
def shared_model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def model(shared_model):
    yield shared_model
    refused, shared_model.violations = shared_model.violations, []
    assert refused == []


@pytest.fixture(scope="session")
def server(serve_session, shared_model):
    folder = Path(__file__).with_name("project")
    env = {"PYTHON": sys.executable, "MODEL_URL": shared_model.url, "MODEL_KEY": "sk-very-secret-key"}
    return serve_session({name: folder / name for name in ("threadkeep.yaml", "parts.py")}, env=env)


@pytest.fixture
def thread(server):
    return server.thread()
