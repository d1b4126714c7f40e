import pytest

from replay.driver import Shop, clerk, files
from support.model import ScriptedModel


@pytest.fixture(scope="package")
def model():
    with ScriptedModel(clerk) as scripted:
        yield scripted


@pytest.fixture(scope="package")
def server(serve_session, model):
    started = serve_session(files(), env={"TEST_MODEL_URL": model.url, "OPENAI_API_KEY": "unused"})
    yield started
    started.stop()


@pytest.fixture
def shop(server, tmp_path):
    return Shop(server, tmp_path)
