import os
import sys
from pathlib import Path

import pytest

from support.model import ScriptedModel

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def serve_example(serve_module, model):
    """Serves a copy of an example as its README says: in an active environment, with a model's key set."""

    def serve(name, *args, **env):
        folder = EXAMPLES / name
        files = {str(f.relative_to(folder)): f for f in folder.rglob("*") if f.suffix in (".py", ".yaml")}
        path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
        env = {"PATH": path, "OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "unused", **env}
        return serve_module(files, env=env, args=args)

    return serve
