"""One project, with a cap and without. Its models cost $1 for 1,000 tokens in, and $2 for 1,000 out."""

import copy
from pathlib import Path
from uuid import uuid4

import jwt
import pytest

from support.model import ScriptedModel

SECRET = "a secret of thirty-two characters"
PROJECT = """
    graphs:
      everywhere: ./graphs.py:everywhere
      catching: ./graphs.py:catching
      choosing: ./graphs.py:choosing
    prices:
      house: {input: 1000, output: 2000}
    agents:
      agent: &agent
        model: {name: own, base_url: "${MODEL_URL}", price: {input: 1000, output: 2000, cache_read: 100}}
        tools: [./graphs.py:consult, ./graphs.py:pay]
        policies: {consult: {approval: never}, pay: {approval: always}}
        model_retries: 0
      thrifty: {<<: *agent, usd_budget: 2.5}
      forgetful: {<<: *agent, context_tokens: 700}
    auth:
      jwt: {secret: SECRET}
      limits: {LIMITS}
""".replace("SECRET", SECRET)


@pytest.fixture(scope="session")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="session")
def start(serve_session, model):
    def start(limits="", **env):
        graphs = Path(__file__).with_name("project") / "graphs.py"
        files = {"threadkeep.yaml": PROJECT.replace("LIMITS", limits), "graphs.py": graphs}
        return serve_session(files, env={"MODEL_URL": model.url, **env})

    return start


@pytest.fixture
def sign_in():
    """Gives a view of a server as a user, who is new unless named."""
    views = []

    def sign_in(server, name=None, roles=()):
        view = copy.copy(server)
        view.name = name or uuid4().hex
        token = jwt.encode({"sub": view.name, "roles": roles, "exp": 2**32}, SECRET)
        view.http = server.client(authorization=f"Bearer {token}")
        views.append(view)
        return view

    yield sign_in
    for view in views:
        view.http.close()
