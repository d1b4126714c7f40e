"""What LangGraph projects expect of their server. The same tests run on Threadkeep and on `langgraph dev`:

    pytest tests/patterns
    LANGGRAPH_DEV=/another/venv/bin/langgraph pytest tests/patterns

All tests share one server, on the folder `project`. To add graphs, put `NAME.py` there, and `NAME.part.json`
with `{"graphs": {...}}`. The parts are merged into the project's `langgraph.json`.

Where the two servers differ on purpose, a test takes the fixture `threadkeep_only` or `on_langgraph_dev`,
and docs/reference/compatibility.md gives the reason.
"""

import json
import textwrap
from pathlib import Path

import pytest
from langgraph_sdk import get_sync_client

from support import langgraph_dev
from support.model import ScriptedModel

PROJECT = Path(__file__).parent / "project"


def merged(base, more):
    if not (isinstance(base, dict) and isinstance(more, dict)):
        return more
    return {**base, **{key: merged(base.get(key), value) for key, value in more.items()}}


def project_files():
    config = {"dependencies": ["."]}
    for part in sorted(PROJECT.glob("*.part.json")):
        more = json.loads(part.read_text())
        taken = config.get("graphs", {}).keys() & more.get("graphs", {}).keys()
        assert not taken, f"{part.name} uses names that another part has: {taken}"
        config = merged(config, more)
    files = {str(path.relative_to(PROJECT)): path for path in PROJECT.rglob("*.py")}
    return {**files, "langgraph.json": json.dumps(config)}


@pytest.fixture(scope="session")
def on_langgraph_dev():
    return langgraph_dev.PROGRAM is not None


@pytest.fixture(scope="session")
def threadkeep_only(on_langgraph_dev):
    if on_langgraph_dev:
        pytest.skip("langgraph dev differs here")


@pytest.fixture(scope="package")
def serve_either(request, on_langgraph_dev, tmp_path_factory):
    """A function that serves a project with a `langgraph.json`. `files` maps names to text or to a Path."""
    servers = []

    def serve(files, *, env=None):
        if not on_langgraph_dev:
            servers.append(request.getfixturevalue("serve_session")(files, env=env, fork=False))
            return servers[-1]
        folder = tmp_path_factory.mktemp("project")
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            text = content.read_text() if isinstance(content, Path) else textwrap.dedent(content)
            (folder / name).write_text(text)
        servers.append(langgraph_dev.LangGraphDev(folder, env))
        return servers[-1].start()

    yield serve
    for server in servers:
        server.kill()


@pytest.fixture(scope="package")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="package")
def server(serve_either, model):
    """Graphs find the scripted model in `MODEL_URL`. A request without credentials is Ann's."""
    return serve_either(project_files(), env={"MODEL_URL": model.url})


@pytest.fixture(scope="package")
def client(server):
    with get_sync_client(url=server.url, api_key=None) as client:
        yield client
